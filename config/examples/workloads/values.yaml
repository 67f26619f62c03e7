# Values for the chart that serve workloads as they are, with no agent.
# Also set rbac.namespaces to the tenants' namespaces.
config:
  kinds:
    - group: apps
      version: v1
      resource: deployments
      namespaced: true
      runtimeNamespace: "{namespace}"
      # Any other object is a 404.
      selector: &enabled { sluice.dev/enabled: "true" }
      pods: &pods { verbs: [log, exec, portforward, proxy] }
      # Takes effect once previews.url is set.
      previewVerbs: [proxy]
      # Scales to zero after half an hour with no call through Sluice, and back on the next. Only one that opts in.
      idle: &idle
        selector: { sluice.dev/suspend: "true" }
        afterSeconds: 1800
        suspend: { spec: { replicas: 0 } }
    - group: apps
      version: v1
      resource: statefulsets
      namespaced: true
      runtimeNamespace: "{namespace}"
      selector: *enabled
      pods: *pods
      previewVerbs: [proxy]
      idle: *idle
    - group: apps
      version: v1
      resource: daemonsets
      namespaced: true
      runtimeNamespace: "{namespace}"
      selector: *enabled
      pods: *pods
      previewVerbs: [proxy]
    - group: batch
      version: v1
      resource: jobs
      namespaced: true
      runtimeNamespace: "{namespace}"
      selector: *enabled
      pods: *pods
      previewVerbs: [proxy]
    - group: batch
      version: v1
      resource: cronjobs
      namespaced: true
      runtimeNamespace: "{namespace}"
      selector: *enabled
      pods: *pods
      previewVerbs: [proxy]

rbac:
  # So that a tenant needs only a binding in their own namespace. This gives access to no workload.
  callerGroups: [system:authenticated]
