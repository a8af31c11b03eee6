taint: nodegate.dev/a=b:NoSchedule
mode: continuous
timeout: 1h30m
stallTimeout: 500ms
onTimeout: deleteNode
protectFromScaleDown: true
addTaints: [pool=db:NoSchedule]
checks:
  - file: {path: /$(NODE_NAME)/**/*.bin, minCount: 2, minSize: 1.5Gi, contains: ok, sinceBoot: yes}
    name: files
    interval: 2s
  - dataset: {path: /a, marker: m, manifest: s, algorithm: md5, minFiles: 1e+06, quietFor: 0s, ignore: ['*.log']}
  - http: {url: 'https://u:p@$(NODE_IP):1/?q', status: [200], headers: {a: b}, caFile: /a}
  - anyOf: [tcp: '[::1]:1', grpc: {address: 'localhost:1', service: a}, exec: [/a, b]]
  - mount: {path: /a, fsType: xfs, minFree: 1T}
  - memory: {minTotal: 1e3}
  - process: a
  - pod: {namespace: a, selector: 'a in (b,c),!d,e!=f'}
  - condition: {type: Ready, status: Unknown}
  - label: {selector: {matchExpressions: [{key: a, operator: Exists}]}}
  - resource: {name: a/b, min: 500m}
  - csiDriver: a.b
