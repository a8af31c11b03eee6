# The agent uses the host's network and paths, which only Pod Security `privileged` admits.
apiVersion: v1
kind: Namespace
metadata:
  name: nodegate-system
  labels:
    pod-security.kubernetes.io/enforce: privileged
