apiVersion: v2
name: sluice
description: A data-plane gateway for Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.28.0-0"
