# Built from deploy/image/Containerfile, and pushed to where your nodes can pull it.
image:
  repository: refit
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# Lets the chart install on Kubernetes 1.28 and 1.29. They cannot limit what a node or the coordinator writes.
allowNoAdmissionPolicy: false

coordinator:
  replicas: 2
  port: 8377  # probes, metrics, and with Redfish the images
  # For a cluster whose pod network runs through the cards. With Redfish, it is also how the BMCs reach the leader.
  hostNetwork: false
  dpuInstallInterface: rshim
  deploymentMode: host-trusted  # or zero-trust, with redfish
  extraArgs: []
  env: []
  nodeSelector: {kubernetes.io/os: linux}
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  resources:
    requests: {cpu: 20m, memory: 64Mi}

agent:
  enabled: true  # false where the hosts get the agent as a package
  # Lets every node read every MachineConfig. Only for agents that upstream's controllers drive.
  readAllConfigs: false
  # The text of /etc/refit/agent.conf. Empty leaves each host's own file alone.
  config: ""
  nodeSelector: {kubernetes.io/os: linux}
  tolerations:
    - operator: Exists
  resources:
    requests: {cpu: 5m, memory: 16Mi}
