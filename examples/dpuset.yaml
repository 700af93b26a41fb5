apiVersion: provisioning.dpu.nvidia.com/v1alpha1
kind: BFB
metadata:
  name: bundle
  namespace: refit-system
spec:
  url: https://images.example.com/bf-bundle.bfb  # the demo puts its own server here
---
apiVersion: provisioning.dpu.nvidia.com/v1alpha1
kind: DPUFlavor
metadata:
  name: standard
  namespace: refit-system
spec:
  bfcfgParameters: [UPDATE_DPU_OS=yes, WITH_NIC_FW_UPDATE=yes]
  configFiles:
    - path: /etc/motd
      operation: override
      permissions: "0644"
      raw: |
        Installed by Refit
---
apiVersion: provisioning.dpu.nvidia.com/v1alpha1
kind: DPUSet
metadata:
  name: workers
  namespace: refit-system
spec:
  dpuNodeSelector:
    matchLabels:
      node-role.kubernetes.io/worker: ""
  strategy:
    type: RollingUpdate
  dpuTemplate:
    spec:
      bfb: {name: bundle}
      dpuFlavor: standard
      nodeEffect: {drain: true}
