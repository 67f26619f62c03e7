# Values for the chart that serve the Sandboxes of kubernetes-sigs/agent-sandbox. Each needs `spec.service: true`.
# Also set rbac.namespaces to the tenants' namespaces, or both rbac.allNamespaces and rbac.patchEverywhere.
config:
  kinds:
    - group: agents.x-k8s.io
      version: v1beta1
      resource: sandboxes
      namespaced: true
      runtimeNamespace: "{namespace}"
      # Label a Sandbox once someone has claimed it.
      selector: { sluice.dev/enabled: "true" }
      idle:
        selector: { sluice.dev/suspend: "true" }
        afterSeconds: 1800
        suspend: { spec: { operatingMode: Suspended } }
      tcpVerbs: [portforward]
      # Takes effect once previews.url is set.
      previewVerbs: [proxy]
      dataPlane:
        endpoints:
          status: { fromStatus: true }
          # Change 8888 to your runtime's port. It must be a number, since the Service may list no ports.
          proxy:
            servicePath: status.service
            port: 8888
            methods: [GET, HEAD, POST, PUT, PATCH, DELETE]
            upgrade: true
          portforward: { servicePath: status.service, port: 8888, upgrade: true }

rbac:
  # Only Faros' Templates need these.
  activityResources: []
