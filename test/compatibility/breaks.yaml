# Entries of the frozen fixtures that a later release has changed on purpose, by file, as they are now.
# Each has its upgrade step in CHANGELOG.md.
v1alpha1-2/defaults.yaml:
  records.argv: false
v1alpha1-2/chart.yaml:
  deployments:
    the right to suspend: &mayPatch { object: ClusterRole/sluice-runtime, is: { rules: [{ verbs: [patch] }] } }
    the tenants' role: { object: ClusterRole/sluice-user, is: { rules: [{ resources: [deployments/exec] }] } }
  statefulsets: { the right to suspend: *mayPatch }
  agent-sandbox: { the right to suspend: *mayPatch }
# Values that name no namespace are given to Helm as they are, with this `--set`.
v1alpha1/values/defaults.yaml: &everywhere { set: [rbac.allNamespaces=true] }
v1alpha1/values/no-tls.yaml: *everywhere
v1alpha1-2/values/defaults.yaml: *everywhere
v1alpha1-2/values/every-value.yaml: *everywhere
