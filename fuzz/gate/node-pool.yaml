apiVersion: karpenter.sh/v1
kind: NodePool
spec:
  template:
    metadata:
      annotations:
        gates/a: |
          checks: [file: /a]
        gates/b: "checks: [\n\tfile: /é]"
        gates/c: 'checks: [file: ''b'']'
    spec:
      startupTaints: [{key: a, effect: NoSchedule}]
