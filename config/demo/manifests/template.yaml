apiVersion: infrastructure.faros.sh/v1alpha1
kind: Template
metadata:
  name: demo-app
spec:
  instanceCRD: { group: infrastructure.faros.sh, resource: demoapps }
  dataPlane:
    runtimeNamespacePath: status.runtimeNamespace
    tokenSecretPath: status.controlSecretRef
    endpoints:
      status: { fromStatus: true }
      proxy: { servicePath: status.serviceRef, port: http, methods: [GET, POST], upgrade: true }
    components:
      app:
        endpoints:
          log: { servicePath: status.serviceRef, port: http, upstreamPath: /logs, stream: true }
