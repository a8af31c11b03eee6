{{- /* Gives a Node the taints of its `autoTaint` gates as it is created. */ -}}
{{- $api := include "nodegate.mutatingApi" . }}
{{- $keys := include "nodegate.autoTaints" . | fromJson }}
{{- if and $api $keys }}
{{- $name := print (include "nodegate.name" .) "-auto-taint" }}
apiVersion: {{ $api }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
spec:
  # A fault here must never keep a node from joining.
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      # Not UPDATE: a kubelet may not change its taints, so its own writes would be refused.
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [nodes]
  variables:
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: taints
      expression: object.spec.?taints.orValue([])
    # Only an agent removes the taint. Taints that pass by themselves do not keep one away for long.
    - name: getsAgent
      expression: >-
        {{ include "nodegate.selectsNode" .Values }} &&
        variables.taints.all(t,
          t.effect == 'PreferNoSchedule' || t.key.startsWith('node.kubernetes.io/') ||
          t.key in ['node.cloudprovider.kubernetes.io/uninitialized', 'karpenter.sh/unregistered'] ||
          {{ include "nodegate.tolerates" .Values.tolerations }})
    # Karpenter starts node after node for a taint that its pool does not list, unless it is under readiness.k8s.io/.
    - name: karpenters
      expression: >-
        'karpenter.sh/nodepool' in variables.labels || variables.taints.exists(t, t.key == 'karpenter.sh/unregistered')
    - name: keys
      expression: >-
        (
        {{- range $key, $conditions := $keys }}
          ({{ join " || " $conditions }} ? [{{ toJson $key }}] : []) +
        {{- end }}
          []
        ).filter(key,
          variables.getsAgent && !variables.taints.exists(t, t.key == key) &&
          (!variables.karpenters || key.startsWith('readiness.k8s.io/')))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (size(variables.taints) == 0 ? [JSONPatch{op: 'add', path: '/spec/taints', value: []}] : []) +
          variables.keys.map(key, JSONPatch{
            op: 'add', path: '/spec/taints/-', value: {'key': string(key), 'value': 'nodegate-auto', 'effect': 'NoSchedule'}})
---
{{ include "nodegate.mutatingBinding" (dict "root" . "name" $name) }}
{{- end }}
