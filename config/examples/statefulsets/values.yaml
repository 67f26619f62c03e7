# Values for the chart that serve StatefulSets. docs/guides/serve-another-kind.md shows how to give one the agent,
# the label, the Service and the Secret that are named here.
# Also set rbac.namespaces to the tenants' namespaces, or both rbac.allNamespaces and rbac.patchEverywhere.
config:
  kinds:
    - group: apps
      version: v1
      resource: statefulsets
      namespaced: true
      runtimeNamespace: "{namespace}"
      # Any other StatefulSet is a 404.
      selector: { sluice.dev/enabled: "true" }
      # Scales to zero after half an hour with no call through Sluice, and back on the next. Only one that opts in.
      idle:
        selector: { sluice.dev/suspend: "true" }
        afterSeconds: 1800
        suspend: { spec: { replicas: 0 } }
      tcpVerbs: [portforward]
      # The app has no use for the agent's token.
      tokenlessVerbs: [proxy]
      # Takes effect once previews.url is set.
      previewVerbs: [proxy]
      # Whoever may exec also gets a terminal, SSH and detached commands.
      interactive: [app]
      dataPlane:
        tokenSecretName: "{name}-sluice"
        endpoints:
          status: { fromStatus: true }
          proxy:
            serviceName: "{name}-sluice"
            port: http
            methods: [GET, HEAD, POST, PUT, PATCH, DELETE]
            upgrade: true
          portforward: { serviceName: "{name}-sluice", port: http, upgrade: true }
        components:
          app:
            exec: {}
            endpoints:
              log: { serviceName: "{name}-sluice", port: control, upstreamPath: /logs, stream: true }
              process: { serviceName: "{name}-sluice", port: control, upstreamPath: /status }
              sync: { serviceName: "{name}-sluice", port: control, upstreamPath: /sync, methods: [GET, POST] }
              files: { serviceName: "{name}-sluice", port: control, upstreamPath: /files, methods: [GET, HEAD, PUT, DELETE] }
              restart: { serviceName: "{name}-sluice", port: control, upstreamPath: /restart, methods: [POST] }
              env: { serviceName: "{name}-sluice", port: control, upstreamPath: /env, methods: [POST] }

rbac:
  # Only Faros' Templates need these.
  activityResources: []
