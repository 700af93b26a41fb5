# Keeps a label, an annotation and a taint on the GPU nodes. None of it drains a node.
apiVersion: refit.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: gpu
spec:
  nodeSelector:
    matchLabels: {tier: gpu}
  nodeMetadata:
    labels: {example.com/team: research}
    annotations: {example.com/runbook: "https://wiki.example.com/gpu"}
    taints:
      - {key: nvidia.com/gpu, value: present, effect: NoSchedule}
