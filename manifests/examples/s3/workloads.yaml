# An S3 download that tolerates the startup taint, and a worker that does not.
# The download needs s3:ListBucket and s3:GetObject, from the node's role or a service account's.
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
  name: download-corpus
  namespace: training
spec:
  selector:
    matchLabels: {app: download-corpus}
  template:
    metadata:
      labels: {app: download-corpus}
    spec:
      nodeSelector: {pool: training}
      tolerations:
        - key: startup-taint.cluster-autoscaler.kubernetes.io/corpus
          operator: Exists
        # The taint with which a `boot` or `continuous` gate holds the node again.
        - key: status-taint.cluster-autoscaler.kubernetes.io/corpus
          operator: Exists
      automountServiceAccountToken: false
      initContainers:
        - name: download
          image: docker.io/amazon/aws-cli:2.31.0
          env:
            - {name: BUCKET, value: my-bucket} # yours
            - {name: PREFIX, value: sets/v2/} # ends with a slash
            - {name: DATA, value: /mnt/data/corpus}
          command:
            - sh
            - -ec
            - |
              mkdir -p "$DATA"
              # With the listing first, nodegate verifies each file as it lands.
              aws s3api list-objects-v2 --bucket "$BUCKET" --prefix "$PREFIX" --output json >"$DATA.new"
              mv "$DATA.new" "$DATA.json"
              aws s3 sync --only-show-errors "s3://$BUCKET/$PREFIX" "$DATA"
          volumeMounts:
            - {name: data, mountPath: /mnt/data}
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
  name: use-corpus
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
          hostPath: {path: /mnt/data/corpus, type: Directory}
