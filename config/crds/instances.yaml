# For clusters without Faros. Where Faros is installed, keep its CRD.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: instances.infrastructure.faros.sh
spec:
  group: infrastructure.faros.sh
  scope: Cluster
  names: { kind: Instance, plural: instances, singular: instance }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: Template, type: string, jsonPath: .spec.template }
        - { name: Phase, type: string, jsonPath: .status.phase }
      schema:
        openAPIV3Schema:
          description: A tenant's workload. Whoever may get it may use its verbs through Sluice.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [template]
              x-kubernetes-preserve-unknown-fields: true
              properties:
                template:
                  description: The Template whose data plane applies.
                  type: string
                  minLength: 1
                  maxLength: 253
            status:
              description: Written by your controller. It holds the references that the Template's paths lead to.
              type: object
              x-kubernetes-preserve-unknown-fields: true
