# Every value that this release added.
skipCRDs: true
listenHost: "::"
config:
  listen: { trustedProxies: [10.0.0.0/8] }
  admin: { calls: true }
  decisionSeconds: 60
  kubernetes: { watch: true }
previews:
  url: https://*.previews.test
  existingSecret: own-keys
  keyNames: [new.key, old.key]
  maxShareSeconds: 60
  ingress: { enabled: true, className: nginx, tlsSecret: previews-tls, annotations: { a: b } }
  httpRoute: { enabled: true, parentRefs: [{ name: public }], backendTLSPolicy: true }
block: { enabled: true, configMap: own-block }
idle:
  admissionPolicy: true
  instances: { enabled: true, fields: [spec.paused] }
rbac: { patchEverywhere: true }
extraEnv: [{ name: OTEL_TRACES_EXPORTER, value: otlp }]
monitoring:
  serviceMonitor: { enabled: true, labels: { release: prometheus }, interval: 15s }
  prometheusRule: { enabled: true, labels: { release: prometheus }, selector: job="gateways", without: [SluiceAtLimit] }
  dashboard: { enabled: true, labels: { board: "1" }, annotations: { folder: platform } }
networkPolicy:
  enabled: true
  scrapers: [{ namespaceSelector: { matchLabels: { name: monitoring } } }]
