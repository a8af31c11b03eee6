# Values for the NVIDIA GPU operator's chart. Each list replaces that chart's own, so keep the entries that you use.
daemonsets:
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
    - {key: startup-taint.cluster-autoscaler.kubernetes.io/gpu, operator: Exists}
    - {key: status-taint.cluster-autoscaler.kubernetes.io/gpu, operator: Exists}
# The operator starts nothing on a node until this worker has labelled it.
node-feature-discovery:
  worker:
    tolerations:
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      - {key: startup-taint.cluster-autoscaler.kubernetes.io/gpu, operator: Exists}
      - {key: status-taint.cluster-autoscaler.kubernetes.io/gpu, operator: Exists}
