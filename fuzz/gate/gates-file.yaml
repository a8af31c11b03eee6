---
pauseTimeouts: false # a comment
gates:
  a: &shared {"checks": [{"file": "/\u00e9"}], nodeSelector: {matchLabels: {}}}
  b:
    <<: *shared
    taint: >-
      readiness.k8s.io/b
