# Holds each node of the pool until workloads.yaml has downloaded a tarball, unpacked it and converted what was in it.
#
# The nodes must join with the label pool=training and the taint
# startup-taint.cluster-autoscaler.kubernetes.io/images:NoSchedule.
hostPaths: [/mnt]
gates:
  images:
    nodeSelector: {pool: training}
    checks:
      - dataset:
          path: /mnt/data/images
          # Baked into the tarball. It proves what was unpacked.
          manifest: SHA256SUMS
          # Written after the conversion.
          marker: .done
          # Nothing under `path` changes while the tarball downloads, and that is no stall.
          progressFrom: [/mnt/data/staging]
    stallTimeout: 10m
