{{- /* The gates file. The pods carry no checksum of it: agents reload it without a restart. */ -}}
{{- /* Helm keeps a gate that a later values file sets to null, and an empty gate holds its taint. */ -}}
{{- $gates := dict -}}
{{- range $name, $gate := .Values.gates }}{{ if $gate }}{{ $_ := set $gates $name $gate }}{{ end }}{{ end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nodegate.metadata" . | nindent 2 }}
data:
  gates.yaml: |
    {{- dict "pauseTimeouts" (.Values.pauseTimeouts | default false) "gates" $gates | toYaml | nindent 4 }}
