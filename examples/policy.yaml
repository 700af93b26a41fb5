# A later change of /etc/motd alone needs no drain.
apiVersion: refit.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: default
spec:
  maxFailed: 1
  drain:
    timeout: 1h
  disruption:
    files:
      - path: /etc/motd
        actions: [{type: None}]
