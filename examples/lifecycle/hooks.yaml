# Takes each node out of Slurm for its update, and burns it in before it gets work again.
apiVersion: refit.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: slurm
spec:
  nodeSelector:
    matchLabels: {example.com/scheduler: slurm}
  hooks:
    beforeDrain:
      - name: leave-slurm
        timeout: 12h
        job:
          template:
            spec:
              containers:
                - name: scontrol
                  image: registry.example.com/slurm-client
                  command: [scontrol, update, "NodeName=$(REFIT_NODE)", State=DRAIN, Reason=refit]
    beforeApply:
      - {name: stop-slurmd, command: [systemctl, stop, slurmd]}
    afterApply:
      - {name: start-slurmd, command: [systemctl, start, slurmd]}
    afterRollback:
      - {name: start-slurmd, command: [systemctl, start, slurmd]}
    beforeRelease:
      - name: burn-in
        onNode: true
        timeout: 30m
        job:
          template:
            spec:
              containers:
                - {name: burn-in, image: registry.example.com/burn-in}
      - name: join-slurm
        job:
          template:
            spec:
              containers:
                - name: scontrol
                  image: registry.example.com/slurm-client
                  command: [scontrol, update, "NodeName=$(REFIT_NODE)", State=RESUME]
    afterRollout:
      - name: announce
        failurePolicy: Ignore
        job:
          template:
            spec:
              containers:
                - {name: announce, image: registry.example.com/announce, args: ["$(REFIT_TARGET)"]}
