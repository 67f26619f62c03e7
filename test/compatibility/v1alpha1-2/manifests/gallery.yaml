# Every annotation that this release added.
apiVersion: infrastructure.faros.sh/v1alpha1
kind: Template
metadata:
  name: gallery
  annotations:
    sluice.dev/tcp-verbs: portforward
    sluice.dev/tokenless-verbs: proxy
    sluice.dev/preview-verbs: proxy
    sluice.dev/interactive: app
    sluice.dev/idle: '{"afterSeconds": 1800, "wakeSeconds": 60, "suspend": {"spec": {"paused": true}}}'
spec:
  dataPlane:
    runtimeNamespacePath: status.runtimeNamespace
    tokenSecretPath: status.controlSecretRef
    endpoints:
      proxy: { servicePath: status.serviceRef, port: http, methods: [GET, POST], upgrade: true }
      portforward: { servicePath: status.serviceRef, port: http, upgrade: true }
    components:
      app:
        exec: {}
        endpoints:
          log: { servicePath: status.serviceRef, port: control, upstreamPath: /logs, stream: true }
          sync: { servicePath: status.serviceRef, port: control, upstreamPath: /sync, methods: [GET, POST] }
          restart: { servicePath: status.serviceRef, port: control, upstreamPath: /restart, methods: [POST] }
---
apiVersion: infrastructure.faros.sh/v1alpha1
kind: Instance
metadata:
  name: gallery
  uid: uid-of-gallery
  generation: 1
  annotations: { sluice.dev/preview-epoch: "1", sluice.dev/keep-awake: "true" }
spec: { template: gallery }
status:
  phase: Ready
  observedGeneration: 1
  conditions: [{ type: Ready, status: "True", observedGeneration: 1 }]
  runtimeNamespace: default-default
  serviceRef: { name: web }
  controlSecretRef: web
---
apiVersion: infrastructure.faros.sh/v1alpha1
kind: Instance
metadata:
  name: closed
  annotations: { sluice.dev/blocked: under review }
spec: { template: gallery }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: shop, namespace: team-a, labels: { sluice.dev/enabled: "true" } }
spec:
  selector: { matchLabels: { app: shop } }
  template:
    metadata: { labels: { app: shop } }
    spec:
      containers: [{ name: app, image: shop, command: [serve], workingDir: /app, ports: [{ containerPort: 8080 }] }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: unlabelled, namespace: team-a }
