# Written by "npm run schema", with the version in package.json.
apiVersion: v2
name: sluice
description: A data-plane gateway for Kubernetes
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.28.0-0"
