apiVersion: sluice.dev/v1alpha1
kind: GatewayConfig
files:
  directory: ./manifests
  users:
    - name: dev
      tokenFile: ./dev.token
      rules:
        - { resources: [instances], verbs: [get] }
        - resources: [instances/portforward, instances/exec, instances/sync, instances/restart]
          verbs: [create]
        - { resources: [instances/files], verbs: [get, create] }
