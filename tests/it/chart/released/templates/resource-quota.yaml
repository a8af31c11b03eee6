{{- /* Outside kube-system, GKE admits a critical pod only where a quota names its class. */ -}}
{{- if and (hasPrefix "system-" (.Values.priorityClassName | default "")) (ne .Release.Namespace "kube-system") }}
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "nodegate.metadata" . | nindent 2 }}
spec:
  # Not meant to limit anything: more pods than any cluster has nodes.
  hard:
    pods: 1M
  scopeSelector:
    matchExpressions:
      - scopeName: PriorityClass
        operator: In
        values: [{{ .Values.priorityClassName }}]
{{- end }}
