# The chart's pods with their default values: helm template chart -s templates/agent.yaml -s templates/coordinator.yaml
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: refit-delivery
  namespace: refit-system
---
# It only delivers the agent, which then runs on the host under systemd. Deleting it stops nothing.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: refit-agent
  namespace: refit-system
spec:
  # An agent that does not come up stops the upgrade at that many hosts.
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  selector:
    matchLabels: {app.kubernetes.io/name: refit-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: refit-agent}
      annotations:
        refit.dev/config: "e3b0c442"
        openshift.io/required-scc: privileged
    spec:
      serviceAccountName: refit-delivery
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      hostPID: true
      hostNetwork: true  # so that it starts on a node whose pod network is not configured yet
      imagePullSecrets: []
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"operator":"Exists"}]
      containers:
        - name: deliver
          image: "refit:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [refit-deliver]
          readinessProbe: {exec: {command: [refit-deliver, ready]}, timeoutSeconds: 5}
          resources: {"requests":{"cpu":"5m","memory":"16Mi"}}
          securityContext: {privileged: true, runAsUser: 0, runAsGroup: 0}
          volumeMounts: [{name: config, mountPath: /etc/refit, readOnly: true}]
      volumes: [{name: config, secret: {secretName: refit-agent, optional: true}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: refit-coordinator
  namespace: refit-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: refit-coordinator}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: refit-coordinator
  namespace: refit-system
spec:
  replicas: 2
  # The old pods go at once, so that no upgraded agent meets an older coordinator. Updates only wait meanwhile.
  strategy:
    rollingUpdate: {maxUnavailable: 100%}
  selector:
    matchLabels: {app.kubernetes.io/name: refit-coordinator}
  template:
    metadata:
      labels: {app.kubernetes.io/name: refit-coordinator}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8377"
    spec:
      serviceAccountName: refit-coordinator
      priorityClassName: system-cluster-critical
      hostNetwork: false
      imagePullSecrets: []
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"effect":"NoSchedule","key":"node-role.kubernetes.io/control-plane","operator":"Exists"}]
      affinity:
        # The kubelet of a pod's node can get the pod's token, and this one reads every node's Secrets.
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              preference: {matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: refit-coordinator}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: coordinator
          image: "refit:0.2.0"
          imagePullPolicy: IfNotPresent
          command:
            - refit-coordinator
            - --listen=:8377
            - --dpu-install-interface=rshim
          args: []
          env:
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
          ports: [{name: http, containerPort: 8377}]
          livenessProbe: {httpGet: {path: /healthz, port: http}}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5}
          resources: {"requests":{"cpu":"20m","memory":"64Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: cache, mountPath: /var/cache/refit}]
      volumes: [{name: cache, emptyDir: {}}]

