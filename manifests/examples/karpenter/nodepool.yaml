# A pool whose nodes start tainted. `default` is your own EC2NodeClass.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: training
spec:
  disruption:
    # Without this, a drifted node is never replaced if the download takes over 10 minutes.
    consolidateAfter: 5m
  template:
    metadata:
      labels: {pool: training}
      # A gate that will not change can come with the pool.
      annotations:
        gate.nodegate.dev/storage: |
          checks:
            - csiDriver: ebs.csi.aws.com
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: kubernetes.io/os, operator: In, values: [linux]}
      # One taint for each gate, since the annotation reaches the Node later than the gates file.
      startupTaints:
        - {key: startup-taint.cluster-autoscaler.kubernetes.io/imagenet, effect: NoSchedule}
        - {key: startup-taint.cluster-autoscaler.kubernetes.io/storage, effect: NoSchedule}
