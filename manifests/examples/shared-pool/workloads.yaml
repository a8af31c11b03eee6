# Each team's Job selects its own label, and knows nothing of the other team's gate.
apiVersion: v1
kind: Namespace
metadata:
  name: vision
  labels:
    pod-security.kubernetes.io/enforce: privileged # for the host path
---
apiVersion: v1
kind: Namespace
metadata:
  name: speech
  labels:
    pod-security.kubernetes.io/enforce: privileged # for the host path
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: vision
spec:
  template:
    spec:
      nodeSelector: {ready.nodegate.dev/vision: "true"}
      restartPolicy: Never
      containers:
        - name: worker
          image: docker.io/library/busybox:1.37
          command: [du, -sh, /data]
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
      volumes:
        - name: data
          hostPath: {path: /mnt/vision/images, type: Directory}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: transcribe
  namespace: speech
spec:
  template:
    spec:
      nodeSelector: {ready.nodegate.dev/speech: "true"}
      restartPolicy: Never
      containers:
        - name: worker
          image: docker.io/library/busybox:1.37
          command: [du, -sh, /data]
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
      volumes:
        - name: data
          hostPath: {path: /mnt/speech/model, type: Directory}
