{{/* Names, labels and choices that several templates share. */}}

{{- define "nodegate.name" -}}
{{- contains "nodegate" .Release.Name | ternary .Release.Name (printf "%s-nodegate" .Release.Name) -}}
{{- end }}

{{- define "nodegate.selectorLabels" -}}
app.kubernetes.io/name: nodegate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nodegate.labels" -}}
{{ include "nodegate.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The metadata of an object in the release's namespace. */}}
{{- define "nodegate.metadata" -}}
name: {{ include "nodegate.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "nodegate.labels" . | nindent 2 }}
{{- end }}

{{- define "nodegate.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end }}

{{/* "true" or nothing. The version decides, because `helm template` knows of no API kinds. */}}
{{- define "nodegate.hasAdmissionPolicy" -}}
{{- if kindIs "bool" .Values.admissionPolicy.enabled -}}
{{- if .Values.admissionPolicy.enabled }}true{{ end -}}
{{- else if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version -}}
true
{{- end -}}
{{- end }}

{{/* A CEL literal of the regular expression for a list of taint keys and `prefix*` patterns. */}}
{{- define "nodegate.keyPattern" -}}
r'^({{ join "|" . | replace "." "\\." | replace "*" ".*" }})$'
{{- end }}

{{/* Binds a role to the agent. Takes the root context, the role's kind and name, and a Role's namespace. */}}
{{- define "nodegate.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . }}
  {{- end }}
  labels:
    {{- include "nodegate.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "nodegate.name" .root }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}
