{{- /* helm template assumes a version unless it is told one, and an old one must not cost a cluster its policies. */ -}}
{{- $version := .Capabilities.KubeVersion.Version -}}
{{- if and (semverCompare "<1.30.0-0" $version) (not .Values.allowNoAdmissionPolicy) -}}
{{- fail (printf "Kubernetes %s has no admission policies, which limit what nodes and the coordinator may write. If your cluster is newer, give --kube-version. Otherwise set allowNoAdmissionPolicy=true." $version) -}}
{{- end -}}
