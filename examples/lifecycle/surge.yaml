# Borrows one machine for each rollout that drains, so that the workers' capacity never falls.
apiVersion: refit.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: workers
spec:
  nodeSelector:
    matchLabels: {node-role.kubernetes.io/worker: ""}
  surge:
    mode: InPlace
    maxSurge: 1
    machineDeployment: {namespace: default, name: workers}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: refit-surge
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: refit-surge}
subjects: [{kind: ServiceAccount, name: refit-coordinator, namespace: refit-system}]
