{{- /* One agent on each node. */ -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "nodegate.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "nodegate.selectorLabels" . | nindent 6 }}
  {{- with .Values.updateStrategy }}
  updateStrategy:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  template:
    metadata:
      labels:
        {{- merge (include "nodegate.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "nodegate.name" . }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      # The node's resolver: cluster DNS may be out of reach on a node that is still starting.
      dnsPolicy: Default
      {{- range $field := list "hostNetwork" "hostPID" "priorityClassName" "imagePullSecrets" "nodeSelector" "affinity" "tolerations" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      securityContext:
        {{- $id := .Values.readAnyFile | default false | ternary 0 65532 }}
        runAsNonRoot: {{ not .Values.readAnyFile }}
        runAsUser: {{ $id }}
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: agent
          image: {{ include "nodegate.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - agent
            - --gates=/etc/nodegate/gates.yaml
            - --annotation-prefix={{ .Values.annotationPrefix }}
            - --listen=[::]:{{ .Values.port }}
            - --log-format={{ .Values.logFormat }}
            {{- $allow := .Values.allow }}
            {{- range $flag, $entries := dict "path" .Values.hostPaths "taint" $allow.taints "add-taint" $allow.addTaints "host" $allow.hosts "exec" $allow.exec }}
            {{- range $entries }}
            - {{ printf "--allow-%s=%s" $flag . | quote }}
            {{- end }}
            {{- end }}
            {{- if $allow.deleteNode }}
            - --allow-delete-node
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- if .Values.apiServer.host }}
            - name: KUBERNETES_SERVICE_HOST
              value: {{ .Values.apiServer.host | quote }}
            - name: KUBERNETES_SERVICE_PORT
              value: {{ .Values.apiServer.port | quote }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ .Values.port }}
          # Patient, because a node that is downloading and hashing is a busy one.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              {{- if .Values.readAnyFile }}
              add: [DAC_READ_SEARCH]
              {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: gates
              mountPath: /etc/nodegate
              readOnly: true
            {{- range $index, $path := .Values.hostPaths }}
            - name: host-{{ $index }}
              mountPath: {{ $path | quote }}
              readOnly: true
              # Or a disk that is mounted after the agent started would stay unseen.
              mountPropagation: HostToContainer
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: gates
          configMap:
            name: {{ include "nodegate.name" . }}
        {{- range $index, $path := .Values.hostPaths }}
        - name: host-{{ $index }}
          hostPath:
            path: {{ $path | quote }}
            # The agent must start even where nothing has made the directory yet.
            type: DirectoryOrCreate
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
