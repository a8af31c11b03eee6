# Holds each new node of a pool that you may not edit, until a DaemonSet that you may not edit is Ready there.
#
# `tolerate` needs MutatingAdmissionPolicy, which is on by default from Kubernetes 1.36.
tolerate:
  - {namespace: cache, name: image-cache}
gates:
  cache:
    nodeSelector: {pool: builds}
    # Under Karpenter, add `taint: readiness.k8s.io/cache`.
    autoTaint: true
    checks:
      - pod: {namespace: cache, daemonSet: image-cache}
    timeout: 10m
