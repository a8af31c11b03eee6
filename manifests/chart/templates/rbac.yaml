{{- /* The agent's identity, and the rights that the chosen values need. */ -}}
{{- $name := include "nodegate.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "nodegate.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  {{- if not .Values.dryRun }}
  # Taints and the state annotation; conditions.
  - apiGroups: [""]
    resources: [nodes, nodes/status]
    verbs: [patch]
  {{- end }}
  # `csiDriver` checks.
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [list, watch]
  {{- if or .Values.allow.pods .Values.allow.daemonSets .Values.allow.deleteNode }}
  # `pod` checks, and the search for workloads before a Node is deleted.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- end }}
  {{- if .Values.allow.daemonSets }}
  # `daemonSets` checks, which read the pods too.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
  {{- end }}
  {{- if .Values.allow.devices }}
  # `devices` checks.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch]
  {{- end }}
---
{{ include "nodegate.binding" (dict "root" . "kind" "ClusterRole" "name" $name) }}
{{- if or (not .Values.dryRun) .Values.allow.events }}
---
# A Node's Events live in `default`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-events
  namespace: default
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
rules:
  {{- if not .Values.dryRun }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- end }}
  {{- if .Values.allow.events }}
  # `maxReplacementsPerHour` counts the Events of other nodes.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  {{- end }}
---
{{ include "nodegate.binding" (dict "root" . "kind" "Role" "name" (print $name "-events") "namespace" "default") }}
{{- end }}
{{- if and .Values.allow.deleteNode (not .Values.dryRun) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-delete-node
  labels:
    {{- include "nodegate.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [delete]
---
{{ include "nodegate.binding" (dict "root" . "kind" "ClusterRole" "name" (print $name "-delete-node")) }}
{{- end }}
