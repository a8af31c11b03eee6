# The application that the pool is for. It tolerates the pool's taint, and not the startup taint.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ledger
spec:
  selector:
    matchLabels: {app: ledger}
  template:
    metadata:
      labels: {app: ledger}
    spec:
      nodeSelector: {pool: ledger}
      tolerations:
        - {key: kubernetes.io/app, value: ledger, effect: NoSchedule}
      containers:
        - name: ledger
          image: registry.k8s.io/pause:3.10 # yours
