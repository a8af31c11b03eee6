# Holds a GPU node until all 8 GPUs are allocatable and a model is on its disk, after each reboot too.
#
# The nodes must join with the label pool=gpu and the taint
# startup-taint.cluster-autoscaler.kubernetes.io/gpu:NoSchedule. The driver, the device plugin and
# the downloader must tolerate that taint and status-taint.cluster-autoscaler.kubernetes.io/gpu.
hostPaths: [/mnt]
gates:
  gpu:
    nodeSelector: {pool: gpu}
    mode: boot
    checks:
      - pod: {namespace: gpu-operator, daemonSet: nvidia-device-plugin-daemonset}
      - resource: {name: nvidia.com/gpu, min: 8}
      # The index lists the weights only, so the downloader writes a marker after the rest.
      - dataset: {path: /mnt/models/llm, manifest: model.safetensors.index.json, marker: _SUCCESS}
    timeout: 45m
    protectFromScaleDown: true
