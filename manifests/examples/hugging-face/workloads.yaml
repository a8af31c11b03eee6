# A model download that tolerates the startup taint, and a worker that does not.
apiVersion: v1
kind: Namespace
metadata:
  name: inference
  labels:
    pod-security.kubernetes.io/enforce: privileged # for the host path
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: download-model
  namespace: inference
spec:
  selector:
    matchLabels: {app: download-model}
  template:
    metadata:
      labels: {app: download-model}
    spec:
      nodeSelector: {pool: inference}
      tolerations:
        - key: startup-taint.cluster-autoscaler.kubernetes.io/model
          operator: Exists
        # The taint with which a `boot` or `continuous` gate holds the node again.
        - key: status-taint.cluster-autoscaler.kubernetes.io/model
          operator: Exists
      automountServiceAccountToken: false
      initContainers:
        - name: download
          image: docker.io/library/python:3.13-slim
          env:
            - {name: REPO, value: google/flan-t5-small}
            - {name: HF_HUB_CACHE, value: /mnt/models/hub}
          command:
            - sh
            - -ec
            - |
              command -v hf >/dev/null || pip install --quiet 'huggingface_hub==2.8.*'
              hf download "$REPO" --include '*.json' --include '*.safetensors' --include '*.model'
          volumeMounts:
            - {name: data, mountPath: /mnt/models}
      # A DaemonSet's pod must keep running.
      containers:
        - name: done
          image: registry.k8s.io/pause:3.10
      volumes:
        - name: data
          hostPath: {path: /mnt/models, type: DirectoryOrCreate}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: use-model
  namespace: inference
spec:
  template:
    spec:
      nodeSelector: {pool: inference}
      restartPolicy: Never
      containers:
        - name: worker
          image: docker.io/library/busybox:1.37
          command: [du, -sh, /data]
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
      volumes:
        - name: data
          hostPath: {path: /mnt/models/hub, type: Directory}
