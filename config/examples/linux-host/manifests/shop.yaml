apiVersion: infrastructure.faros.sh/v1alpha1
kind: Template
metadata:
  name: host
  annotations:
    sluice.dev/tcp-verbs: portforward
spec:
  dataPlane:
    runtimeNamespacePath: status.runtimeNamespace
    tokenSecretPath: status.controlSecretRef
    endpoints:
      portforward: { servicePath: status.serviceRef, port: postgres, upgrade: true }
    components:
      app:
        exec: { maxTimeoutSeconds: 60 }
        endpoints:
          log: { servicePath: status.serviceRef, port: control, upstreamPath: /logs, stream: true }
          process: { servicePath: status.serviceRef, port: control, upstreamPath: /status }
          sync: { servicePath: status.serviceRef, port: control, upstreamPath: /sync, methods: [GET, POST] }
          files: { servicePath: status.serviceRef, port: control, upstreamPath: /files, methods: [GET, HEAD, PUT, DELETE] }
          restart: { servicePath: status.serviceRef, port: control, upstreamPath: /restart, methods: [POST] }
---
apiVersion: infrastructure.faros.sh/v1alpha1
kind: Instance
metadata: { name: shop, generation: 1 }
spec: { template: host }
status:
  # Exec is offered only by an instance that says it is ready.
  phase: Ready
  observedGeneration: 1
  conditions: [{ type: Ready, status: "True", observedGeneration: 1 }]
  runtimeNamespace: default-default
  serviceRef: { name: shop }
  controlSecretRef: { name: shop }
---
apiVersion: v1
kind: Service
metadata: { name: shop, namespace: default-default }
spec:
  ports:
    - { name: postgres, port: 5432 }
    - { name: control, port: 7070 }
    - { name: exec, port: 7071 }
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: shop
  namespace: default-default
  labels: { kubernetes.io/service-name: shop }
addressType: IPv4
endpoints: [{ addresses: [127.0.0.1] }]
ports:
  - { name: postgres, port: 5432 }
  - { name: control, port: 7070 }
  - { name: exec, port: 7071 }
