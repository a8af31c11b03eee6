# A downloader that tolerates the startup taint, and a worker that does not.
apiVersion: v1
kind: Namespace
metadata:
  name: training
  labels:
    pod-security.kubernetes.io/enforce: privileged # for the host path
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: downloader
  namespace: training
spec:
  selector:
    matchLabels: {app: downloader}
  template:
    metadata:
      labels: {app: downloader}
    spec:
      nodeSelector: {pool: training}
      tolerations:
        - key: startup-taint.cluster-autoscaler.kubernetes.io/imagenet
          operator: Exists
        # The taint with which a `boot` or `continuous` gate holds the node again.
        - key: status-taint.cluster-autoscaler.kubernetes.io/imagenet
          operator: Exists
      automountServiceAccountToken: false
      initContainers:
        - name: download
          image: docker.io/rclone/rclone:1.71
          env:
            - name: SOURCE # yours, with a SHA256SUMS at its top
              value: ":s3,provider=AWS,env_auth:my-bucket/imagenet"
          # With the manifest first, nodegate hashes each file as it lands.
          command:
            - sh
            - -ec
            - |
              rclone copy "$SOURCE" /data/imagenet --include /SHA256SUMS
              rclone copy "$SOURCE" /data/imagenet
          volumeMounts:
            - {name: data, mountPath: /data}
      # A DaemonSet's pod must keep running.
      containers:
        - name: done
          image: registry.k8s.io/pause:3.10
      volumes:
        - name: data
          hostPath: {path: /mnt/data, type: DirectoryOrCreate}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: worker
  namespace: training
spec:
  template:
    spec:
      nodeSelector: {pool: training}
      restartPolicy: Never
      containers:
        - name: worker
          image: docker.io/library/busybox:1.37
          command: [du, -sh, /data]
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
      volumes:
        - name: data
          hostPath: {path: /mnt/data/imagenet, type: Directory}
