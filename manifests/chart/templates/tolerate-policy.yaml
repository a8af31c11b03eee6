{{- /* Lets the DaemonSets in `tolerate` run on a node that a gate holds. */ -}}
{{- if .Values.tolerate }}
{{- $api := include "nodegate.mutatingApi" . }}
{{- $tolerations := include "nodegate.gateTolerations" . }}
{{- if .Values.dryRun }}
{{- fail "tolerate: dryRun renders no mutating policy; leave tolerate out until you turn dryRun off" }}
{{- else if not $api }}
{{- fail "tolerate: this needs a MutatingAdmissionPolicy, and either mutatingPolicy.enabled is false or the cluster lacks that API (it is on by default from Kubernetes 1.36). With `helm template`, set mutatingPolicy.enabled=true. Otherwise remove tolerate, and add the tolerations to the DaemonSets yourself: `nodegate doctor` prints the patches" }}
{{- else if eq $tolerations "[]" }}
{{- fail "tolerate: no gate in `gates` has a taint to tolerate; add a gate, or remove tolerate" }}
{{- end }}
{{- $name := print (include "nodegate.name" .) "-tolerate" }}
{{- $namespaces := list }}
{{- range .Values.tolerate }}{{ $namespaces = append $namespaces .namespace }}{{ end }}
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [daemonsets]
  matchConditions:
    - name: a-listed-namespace
      expression: >-
        request.namespace in {{ uniq $namespaces | toJson }}
  variables:
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: listed
      expression: >-
        {{- range $index, $entry := .Values.tolerate }}
        request.namespace == {{ toJson .namespace }} &&
        {{- if .name }} object.metadata.?name.orValue('') == {{ toJson .name }}
        {{- else }} {{ include "nodegate.requirements" (dict "selector" .selector "where" (printf "tolerate[%d].selector" $index)) | fromJsonArray | include "nodegate.meets" }}
        {{- end }} ||
        {{- end }}
        false
    - name: present
      expression: object.spec.template.spec.?tolerations.orValue([])
    - name: missing
      expression: >-
        {{ $tolerations }}.filter(wanted, variables.listed && !variables.present.exists(t,
          t.?operator.orValue('') == 'Exists' && t.?key.orValue('') in ['', wanted.key] &&
          t.?effect.orValue('') in ['', wanted.?effect.orValue('')] && !has(t.tolerationSeconds)))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (size(variables.present) == 0 ? [JSONPatch{op: 'add', path: '/spec/template/spec/tolerations', value: []}] : []) +
          variables.missing.map(wanted, JSONPatch{op: 'add', path: '/spec/template/spec/tolerations/-', value: wanted})
---
{{ include "nodegate.mutatingBinding" (dict "root" . "name" $name) }}
{{- end }}
