# Holds each node of the pool until workloads.yaml's `hf download` has fetched a model, and every file matches its hash.
#
# The nodes must join with the label pool=inference and the taint
# startup-taint.cluster-autoscaler.kubernetes.io/model:NoSchedule.
hostPaths: [/mnt]
# The client writes its list of files with mode 0600, and here it runs as root.
# For a downloader with another uid, set `runAsUser` to that uid instead.
readAnyFile: true
gates:
  model:
    nodeSelector: {pool: inference}
    checks:
      - dataset:
          path: /mnt/models/hub
          huggingFace: {repo: google/flan-t5-small}
          # The same globs as the download has.
          include: ["*.json", "*.safetensors", "*.model"]
    stallTimeout: 10m
