# A download of one tarball that tolerates the startup taint, and a worker that does not.
#
# Bake the tarball with its checksums inside:
#   find . -type f ! -name SHA256SUMS -exec sha256sum {} + >SHA256SUMS && tar -czf ../images.tar.gz .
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
  name: download-images
  namespace: training
spec:
  selector:
    matchLabels: {app: download-images}
  template:
    metadata:
      labels: {app: download-images}
    spec:
      nodeSelector: {pool: training}
      tolerations:
        - key: startup-taint.cluster-autoscaler.kubernetes.io/images
          operator: Exists
        # The taint with which a `boot` or `continuous` gate holds the node again.
        - key: status-taint.cluster-autoscaler.kubernetes.io/images
          operator: Exists
      automountServiceAccountToken: false
      initContainers:
        - name: download
          image: docker.io/library/buildpack-deps:trixie-curl
          env:
            - {name: URL, value: "https://example.com/images.tar.gz"} # yours
            - {name: DATA, value: /mnt/data/images}
            - {name: STAGING, value: /mnt/data/staging}
          command:
            - sh
            - -ec
            - |
              [ ! -e "$DATA/.done" ] || exit 0
              mkdir -p "$DATA" "$STAGING"
              curl --fail --silent --show-error --location --output "$STAGING/data.tar.gz" "$URL"
              tar -xzf "$STAGING/data.tar.gz" -C "$DATA" --no-same-owner
              rm "$STAGING/data.tar.gz"
              # Your conversion goes here. If it is quiet for long, have it append to a file in $STAGING.
              (cd "$DATA" && find . -name '*.jpg' | sort >index.txt)
              touch "$DATA/.done"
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
  name: use-images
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
          hostPath: {path: /mnt/data/images, type: Directory}
