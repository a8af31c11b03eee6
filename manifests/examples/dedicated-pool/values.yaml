# A pool for one application, on a platform that refuses its taint in the pool's definition, as
# EKS refuses keys under kubernetes.io/. One write swaps the startup taint for the pool's own, so
# no other pod can slip in between.
#
# The nodes must join with the label pool=ledger and the taint
# startup-taint.cluster-autoscaler.kubernetes.io/ledger:NoSchedule. To scale the group from zero,
# tell Cluster Autoscaler of the added taint with the tag
# k8s.io/cluster-autoscaler/node-template/taint/kubernetes.io/app = ledger:NoSchedule.
allow:
  addTaints: [kubernetes.io/app]
gates:
  ledger:
    nodeSelector: {pool: ledger}
    checks:
      - condition: Ready
    addTaints: ["kubernetes.io/app=ledger:NoSchedule"]
