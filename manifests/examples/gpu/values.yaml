# Holds a GPU node until all 8 GPUs are allocatable, after each reboot too.
#
# The nodes must join with the label pool=gpu and the taint
# startup-taint.cluster-autoscaler.kubernetes.io/gpu:NoSchedule. gpu-operator.yaml has the
# tolerations that the NVIDIA GPU operator needs for it.
gates:
  gpu:
    nodeSelector: {pool: gpu}
    mode: boot
    checks:
      - pod: {namespace: gpu-operator, daemonSet: nvidia-device-plugin-daemonset}
      # For GPUs that are offered through DRA, use `devices: {driver: gpu.nvidia.com, min: 8}` and `allow.devices`.
      - resource: {name: nvidia.com/gpu, min: 8}
    timeout: 14m
    # Cluster Autoscaler would remove an empty node that is held for 10 minutes after a reboot.
    protectFromScaleDown: true
