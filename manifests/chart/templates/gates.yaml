{{- /* The gates file. The pods carry no checksum of it: agents reload it without a restart. */ -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nodegate.metadata" . | nindent 2 }}
data:
  gates.yaml: |
    {{- dict "pauseTimeouts" (.Values.pauseTimeouts | default false) "gates" (.Values.gates | default dict) | toYaml | nindent 4 }}
