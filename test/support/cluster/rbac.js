const apiVersion = 'rbac.authorization.k8s.io/v1';

/** A role with `rules` and its binding to `user`: for the cluster, or in `namespace`. */
export function grant(user, rules, { name = user, namespace } = {}) {
  const kind = namespace ? 'Role' : 'ClusterRole';
  return [
    { apiVersion, kind, metadata: { name, namespace }, rules },
    binding(user, name, { kind, namespace }),
  ];
}

export function binding(user, role, { kind = 'ClusterRole', namespace, subjectKind = 'User' } = {}) {
  return {
    apiVersion,
    kind: namespace ? 'RoleBinding' : 'ClusterRoleBinding',
    metadata: { name: `${role}-${user}`, namespace },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind, name: role },
    subjects: [{ apiGroup: 'rbac.authorization.k8s.io', kind: subjectKind, name: user }],
  };
}
