# Flux HelmReleases with "targetNamespace: apps" and no releaseName. Flux names each release "apps-<name>".
apiVersion: sluice.dev/v1alpha1
kind: GatewayConfig
kinds:
  - group: helm.toolkit.fluxcd.io
    version: v2
    resource: helmreleases
    namespaced: true
    runtimeNamespace: apps
    # Flux labels what it installs with the HelmRelease that it came from.
    serviceLabels:
      helm.toolkit.fluxcd.io/namespace: "{namespace}"
      helm.toolkit.fluxcd.io/name: "{name}"
    previewVerbs: [proxy]
    dataPlane:
      endpoints:
        proxy: { serviceName: "apps-{name}-web", port: http, methods: [GET, POST], upgrade: true }
