defaults:
  watches and the block list:
    settings: { kubernetes: { watch: true }, block: { file: !any string, optional: true } }
  the block list's ConfigMap: { pod: { spec: { volumes: [{ configMap: { name: sluice-block, optional: true } }] } } }
  the test: { object: Pod/sluice-check, is: { metadata: { annotations: { helm.sh/hook: test } } } }
every-value:
  listenHost: { settings: { listen: { host: "::" } } }
  previews:
    settings:
      previews: { url: "https://*.previews.test", maxShareSeconds: 60, keyFiles: [!match new.key$, !match old.key$] }
  the volumes:
    pod: { spec: { volumes: [{ secret: { secretName: own-keys } }, { configMap: { name: own-block } }] } }
  previews.ingress:
    object: Ingress/sluice
    is:
      metadata: { annotations: { a: b } }
      spec: { ingressClassName: nginx, tls: [{ secretName: previews-tls }], rules: [{ host: "*.previews.test" }] }
  previews.httpRoute: { object: HTTPRoute/sluice, is: { spec: { parentRefs: [{ name: public }] } } }
  backendTLSPolicy: { object: BackendTLSPolicy/sluice, is: { spec: { targetRefs: [{ name: sluice }] } } }
  idle.instances: { object: ValidatingAdmissionPolicy/sluice-idle-instances, is: { spec: { failurePolicy: Fail } } }
  rbac.patchEverywhere: { object: ClusterRole/sluice-idle, is: { rules: [{ resources: [instances], verbs: [patch] }] } }
  extraEnv: { pod: { spec: { containers: [{ env: [{ name: OTEL_TRACES_EXPORTER, value: otlp }] }] } } }
  monitoring.serviceMonitor:
    object: ServiceMonitor/sluice
    is: { metadata: { labels: { release: prometheus } }, spec: { endpoints: [{ interval: 15s }] } }
  monitoring.prometheusRule:
    object: PrometheusRule/sluice
    is: { spec: { groups: [{ rules: [{ alert: SluiceDown, expr: !match job="gateways" }] }] } }
  monitoring.dashboard:
    object: ConfigMap/sluice-dashboard
    is: { metadata: { labels: { board: "1" }, annotations: { folder: platform } } }
  networkPolicy:
    object: NetworkPolicy/sluice
    is: { spec: { ingress: [{ from: [{ namespaceSelector: { matchLabels: { name: monitoring } } }] }] } }
deployments:
  the right to suspend: &mayPatch { object: Role/sluice-idle, is: { rules: [{ verbs: [patch] }] } }
  the tenants' role: { object: ClusterRole/sluice-user, is: { rules: [{ resources: [deployments/exec] }] } }
statefulsets: { the right to suspend: *mayPatch }
agent-sandbox: { the right to suspend: *mayPatch }
