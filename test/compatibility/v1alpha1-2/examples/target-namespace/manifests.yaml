apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: { name: shop, namespace: team-a }
spec: { targetNamespace: apps }
---
apiVersion: v1
kind: Service
metadata:
  name: apps-shop-web
  namespace: apps
  labels:
    app.kubernetes.io/instance: apps-shop
    helm.toolkit.fluxcd.io/namespace: team-a
    helm.toolkit.fluxcd.io/name: shop
spec:
  ports: [{ name: http, port: 80 }]
