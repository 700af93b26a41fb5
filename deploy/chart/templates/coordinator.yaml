{{- $values := .Values.coordinator }}
{{- $redfish := eq $values.dpuInstallInterface "redfish" }}
{{- $hostNetwork := or $values.hostNetwork $redfish }}
{{- $openshift := .Capabilities.APIVersions.Has "security.openshift.io/v1" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: refit-coordinator
  namespace: refit-system
spec:
  replicas: {{ $values.replicas }}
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
        prometheus.io/port: "{{ $values.port }}"
        {{- if $openshift }}
        openshift.io/required-scc: {{ ternary "hostnetwork-v2" "restricted-v2" $hostNetwork }}
        {{- end }}
    spec:
      serviceAccountName: refit-coordinator
      priorityClassName: system-cluster-critical
      hostNetwork: {{ $hostNetwork }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson $values.nodeSelector }}
      tolerations: {{ toJson $values.tolerations }}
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
        {{- /* OpenShift assigns a uid from the namespace's range. */}}
        {{- if not $openshift }}
        runAsUser: 65532
        runAsGroup: 65532
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: coordinator
          {{- include "refit.image" . | nindent 10 }}
          command:
            - refit-coordinator
            - --listen=:{{ $values.port }}
            - --dpu-install-interface={{ $values.dpuInstallInterface }}
            {{- if eq ($values.deploymentMode | default "") "zero-trust" }}
            - --deployment-mode=zero-trust
            {{- end }}
            {{- if $redfish }}
            - --image-address=$(HOST_IP):{{ $values.port }}
            {{- end }}
          args: {{ toJson $values.extraArgs }}
          env:
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            {{- range $values.env }}
            - {{ toJson . }}
            {{- end }}
          ports: [{name: http, containerPort: {{ $values.port }}}]
          livenessProbe: {httpGet: {path: /healthz, port: http}}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5}
          resources: {{ toJson $values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: cache, mountPath: /var/cache/refit}]
      volumes: [{name: cache, emptyDir: {}}]
{{- if gt (int $values.replicas) 1 }}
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
{{- end }}
