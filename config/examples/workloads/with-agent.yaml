# Give Helm this after values.yaml. A Deployment or a StatefulSet that `sluice inject` has patched then uses the agent.
# Helm replaces a list whole, so all the kinds are here again.
config:
  kinds:
    - &deployments
      <<: &workload
        group: apps
        version: v1
        namespaced: true
        runtimeNamespace: "{namespace}"
        selector: { sluice.dev/enabled: "true" }
        pods: { verbs: [log, exec, portforward, proxy] }
        previewVerbs: [proxy]
      resource: deployments
      idle:
        selector: { sluice.dev/suspend: "true" }
        afterSeconds: 1800
        suspend: { spec: { replicas: 0 } }
      tcpVerbs: [portforward]
      # The app has no use for the agent's token.
      tokenlessVerbs: [proxy]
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
    - { <<: *deployments, resource: statefulsets }
    - { <<: *workload, resource: daemonsets }
    - { <<: *workload, group: batch, resource: jobs }
    - { <<: *workload, group: batch, resource: cronjobs }
