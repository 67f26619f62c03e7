image:
  # Build it from the Dockerfile, and push it where your cluster can pull it.
  repository: sluice-gateway
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  targetCPUUtilizationPercentage: 70

# A replica uses one core at most.
resources:
  requests: { cpu: 500m, memory: 256Mi }
  limits: { memory: 1Gi }

# The chart creates the Instance and Template CRDs where they are missing, unless this is true or every kind has `pods`.
skipCRDs: false

# Default: "::" if the cluster's first IP family is IPv6, and otherwise 0.0.0.0.
listenHost: ""
# The Pods' port, which the API server dials. A private GKE cluster's control plane reaches only 443 and 10250.
listenPort: 8443

# Any setting of a GatewayConfig. Under listen and admin, only listen.trustedProxies and admin.calls can be set.
config:
  runtimeNamespace: "sluice-{name}"
  # Also makes the APIService.
  aggregation: true
  drainSeconds: 25
  kubernetes:
    transport: direct
    # Watches objects in place of reading them, which takes far fewer API calls. The chart grants the rights for it.
    watch: true

tls:
  # Aggregation needs it. If you turn both off, something in front must end TLS.
  enabled: true
  # A kubernetes.io/tls Secret for <fullname>.<namespace>.svc. Without one, the chart makes a
  # certificate that lasts ten years, and keeps it across upgrades.
  existingSecret: ""
  # The PEM of existingSecret's CA, unless an annotation has it injected.
  caBundle: ""
apiServiceAnnotations: {}
# With aggregation, gives Sluice's calls seats of their own in the API server, so that slow ones hold up nothing else.
flowControl:
  enabled: true
  # Kubernetes' own priority levels have 245 shares in all.
  shares: 30

# Short tokens that open nothing but Sluice. The direct route and `sluice token` need them.
tokens:
  # Default: true, but false if `config` has files, kcp or a kubeconfig, since the chart cannot grant rights there.
  # Setting publicUrl or existingSecret also turns them on.
  enabled: null
  # A Secret with keys of 32 random bytes or more. Without one, the chart makes a key, and keeps it across upgrades.
  existingSecret: ""
  # The keys' names in existingSecret. New tokens use the first, and all are accepted. Default: [token.key]
  keyNames: []

# Where callers reach the Service, such as https://203.0.113.7. Their calls then go there, and not through the API server.
publicUrl: ""
# By default, callers are handed the CA of the gateway's own certificate, so publicUrl needs no name or certificate of its own.
publicTls:
  # Set it if a proxy or load balancer of yours ends TLS. That CA is then not handed out. `ingress` and `httpRoute` imply it.
  terminated: false
  # The PEM of a CA to hand out in its place. A public CA needs none.
  caBundle: ""
service:
  # Or LoadBalancer or NodePort, which open the gateway's own port to the outside.
  type: ClusterIP
  annotations: {}
  # These are the Service's fields of the same names. Each is left out where the type does not take it.
  nodePort: null
  # Local keeps callers' addresses, for the access log and the limits on each address.
  externalTrafficPolicy: ""
  loadBalancerClass: ""
  loadBalancerIP: ""
  loadBalancerSourceRanges: []
# Each of these two leads from the host of publicUrl to the Service.
ingress:
  enabled: false
  className: ""
  # A kubernetes.io/tls Secret for that host.
  tlsSecret: ""
  # With tls.enabled, the controller must speak HTTPS to Sluice. The chart tells only ingress-nginx so.
  annotations: {}
httpRoute:
  enabled: false
  # The Gateway whose listener has the certificate.
  parentRefs: []
  # With tls.enabled, also makes a BackendTLSPolicy. That needs Gateway API 1.4 or later.
  backendTLSPolicy: true

# Lets tenants open their apps in a browser. It also takes sessionSeconds, maxShareSeconds,
# signInUrl, frameAncestors and serviceWorkers, which are the gateway's settings of those names.
previews:
  # Such as https://*.example-previews.dev, on a domain that serves nothing else. Empty is off.
  url: ""
  # A Secret with keys of 32 random bytes or more. Without one, the chart makes a key, and keeps it across upgrades.
  existingSecret: ""
  # The keys' names in existingSecret. New links and cookies use the first, and all are accepted. Default: [preview.key]
  keyNames: []
  ingress:
    enabled: false
    className: ""
    # A kubernetes.io/tls Secret for the wildcard host.
    tlsSecret: ""
    # With tls.enabled, the controller must speak HTTPS to Sluice. The chart tells only ingress-nginx so.
    annotations: {}
  httpRoute:
    enabled: false
    # The Gateway whose listener has the wildcard certificate.
    parentRefs: []
    # With tls.enabled, also makes a BackendTLSPolicy. That needs Gateway API 1.4 or later.
    backendTLSPolicy: true

# The users and groups that may not call. They are in the key block.yaml of a ConfigMap that you make when you need it.
# Helm never writes that ConfigMap, so no upgrade or rollback changes the list.
block:
  enabled: true
  configMap: "" # default: <fullname>-block

# For suspending idle workloads. A kind turns that on with its own `idle`, in config.kinds.
idle:
  # Lets the gateway change only the fields in `suspend`, and its own annotations. It needs Kubernetes 1.30 or later.
  admissionPolicy: true
  instances:
    # Grants the rights for Templates with the annotation sluice.dev/idle. It needs rbac.patchEverywhere.
    enabled: false
    # The fields of an Instance that those Templates' `suspend` may set, such as spec.values.replicas.
    fields: []

# For serving Pods with no agent. A kind turns that on with its own `pods`, in config.kinds.
pods:
  instances:
    # Grants the rights for Templates with the annotation sluice.dev/pods.
    enabled: false
    # The verbs that those Templates may have.
    verbs: [log, exec, portforward, proxy]

# The gateway reaches workloads only where the ClusterRole <fullname>-runtime is bound to it. Set one of the first two.
rbac:
  # Binds it in these namespaces, which must exist. You can bind it in others yourself, at any time.
  namespaces: []
  # true binds it in the whole cluster. false lets the list above be empty.
  allNamespaces: null
  # Lets `idle` patch cluster-scoped objects and, with allNamespaces, objects in every namespace.
  patchEverywhere: false
  # Binds the "-caller" role to these groups, such as system:authenticated. It gives access to no workload.
  callerGroups: []
  # Each Template's instanceCRD.resource, on which activity is written. These are Faros' own.
  # Outside the group infrastructure.faros.sh, write resource.group.
  activityResources: [applications, browsers, codingsandboxes, searxngs, simplewebapps, workers]
  # The verbs that the "-user" role may write to, for every kind. Default: each kind's own, as config.kinds has them.
  # For Instances, the default is [exec, portforward, proxy, sync, restart, env, workspace, files].
  # With `files`, the role may also read files.
  writableVerbs: null

# Environment variables of the gateway, as in a Pod's `env`. The OTEL_ ones turn traces on.
extraEnv: []

monitoring:
  # This and the next need the Prometheus Operator. Give them the labels that your Prometheus selects.
  serviceMonitor:
    enabled: false
    labels: {}
    # The alerts need 1m or less.
    interval: 30s
  prometheusRule:
    enabled: false
    labels: {}
    # Picks this release's series, such as job="gateways". Default: those of the ServiceMonitor.
    selector: ""
    # The names of alerts to leave out.
    without: []
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {} # default: { grafana_dashboard: "1" }
    annotations: {}

# Closes the admin port to all but `scrapers`. The gateway's own port stays open, and so does egress.
networkPolicy:
  enabled: false
  # Entries of a NetworkPolicy's `from`.
  scrapers: []

# For kubeconfigs that `config` names.
extraVolumes: []
extraVolumeMounts: []

podAnnotations: {}
podLabels: {}
priorityClassName: ""
affinity: {}
nodeSelector: {}
tolerations: []
