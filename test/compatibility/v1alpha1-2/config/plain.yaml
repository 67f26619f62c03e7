# The gateway that the lists of routes, commands, records and metrics are run against.
listen: { port: 0, trustedProxies: [127.0.0.1] }
admin: { port: 0, calls: true }
block: { file: block.yaml, optional: false }
previews:
  url: https://*.previews.test
  keyFiles: [preview.key]
  sessionSeconds: 600
  maxShareSeconds: 86400
  signInUrl: https://portal.test/open
  frameAncestors: [https://portal.test]
  serviceWorkers: true
decisionSeconds: 5
limits:
  bufferedMiB: 100
  bufferedMiBPerCaller: 50
  watchedMiB: 10
  connections: 1000
  connectionsPerAddress: 900
  idleSeconds: 60
  minBodyBytesPerSecond: 10
exec: { interactive: { maxSeconds: 60, idleSeconds: 30, maxBytes: 1000000 } }
files:
  directory: ../manifests
  users:
    - { name: owner, tokenFile: owner.token, rules: [{ resources: ["*"], verbs: [get, list, watch, create] }] }
    - { name: reader, tokenFile: reader.token, rules: [{ resources: [instances], verbs: [get] }] }
    - { name: assistant, tokenFile: assistant.token, rules: [{ resources: [instances], verbs: [get] }] }
kinds:
  - group: example.com
    version: v1
    resource: apps
    namespaced: true
    runtimeNamespace: "{namespace}"
    dataPlane:
      endpoints:
        proxy: { serviceName: "{name}", port: http }
  - group: apps
    version: v1
    resource: deployments
    namespaced: true
    runtimeNamespace: default-default
    selector: { sluice.dev/enabled: "true" }
    tokenlessVerbs: [proxy]
    previewVerbs: [proxy]
    interactive: [app]
    dataPlane:
      tokenSecretName: web
      endpoints:
        proxy: { serviceName: web, port: http }
      components:
        app:
          exec: {}
          endpoints:
            sync: { serviceName: web, port: control, upstreamPath: /sync, methods: [GET, POST] }
