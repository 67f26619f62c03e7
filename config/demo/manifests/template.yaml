apiVersion: infrastructure.faros.sh/v1alpha1
kind: Template
metadata:
  name: demo-app
  annotations:
    sluice.dev/tcp-verbs: portforward
    sluice.dev/tokenless-verbs: proxy
    sluice.dev/preview-verbs: proxy
    sluice.dev/interactive: app
spec:
  instanceCRD: { group: infrastructure.faros.sh, resource: demoapps }
  dataPlane:
    runtimeNamespacePath: status.runtimeNamespace
    tokenSecretPath: status.controlSecretRef
    endpoints:
      status: { fromStatus: true }
      proxy: { servicePath: status.serviceRef, port: http, methods: [GET, POST], upgrade: true }
      portforward: { servicePath: status.serviceRef, port: http, upgrade: true }
    components:
      app:
        exec: {}
        endpoints:
          log: { servicePath: status.serviceRef, port: control, upstreamPath: /logs, stream: true }
          process: { servicePath: status.serviceRef, port: control, upstreamPath: /status }
          sync: { servicePath: status.serviceRef, port: control, upstreamPath: /sync, methods: [GET, POST] }
          files: { servicePath: status.serviceRef, port: control, upstreamPath: /files, methods: [GET, HEAD, PUT, DELETE] }
          restart: { servicePath: status.serviceRef, port: control, upstreamPath: /restart, methods: [POST] }
          env: { servicePath: status.serviceRef, port: control, upstreamPath: /env, methods: [POST] }
