apiVersion: apps/v1
kind: Deployment
metadata: { name: shop, namespace: team-a, labels: { sluice.dev/enabled: "true" } }
spec:
  selector: { matchLabels: { app: shop } }
  template:
    metadata: { labels: { app: shop } }
    spec:
      containers: [{ name: app, image: shop, command: [serve], workingDir: /app, ports: [{ containerPort: 8080 }] }]
