# A Job for each version. Neither needs a toleration.
apiVersion: v1
kind: Namespace
metadata:
  name: training
  labels:
    pod-security.kubernetes.io/enforce: privileged # for the host path
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-v1
  namespace: training
spec:
  template:
    spec:
      nodeSelector: {ready.nodegate.dev/imagenet-v1: "true"}
      restartPolicy: Never
      containers:
        - name: worker
          image: docker.io/library/busybox:1.37
          command: [du, -sh, /data]
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
      volumes:
        - name: data
          hostPath: {path: /mnt/data/imagenet-v1, type: Directory}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-v2
  namespace: training
spec:
  template:
    spec:
      nodeSelector: {ready.nodegate.dev/imagenet-v2: "true"}
      restartPolicy: Never
      containers:
        - name: worker
          image: docker.io/library/busybox:1.37
          command: [du, -sh, /data]
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
      volumes:
        - name: data
          hostPath: {path: /mnt/data/imagenet-v2, type: Directory}
