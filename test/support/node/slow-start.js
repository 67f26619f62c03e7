// On an emulated CPU, Node takes a minute to start, and is then so slow for a while that its own calls time out.
// So the gateway's readiness probe is made more patient as its Pod is created.
// It also asks for less CPU, or the one CPU would have no room for an upgrade's new replicas. The guides' commands stay as they are.
const object = (kind, spec) => ({
  apiVersion: 'admissionregistration.k8s.io/v1beta1',
  kind,
  metadata: { name: 'slow-start' },
  spec,
});

const set = (path, value) => `JSONPatch{op: 'add', path: '/spec/containers/0/${path}', value: ${value}}`;
const PATCHES = [
  set('readinessProbe/successThreshold', 12),
  set('readinessProbe/failureThreshold', 12),
  set('resources/requests/cpu', "'100m'"),
];

export const SLOW_START = [
  object('MutatingAdmissionPolicy', {
    matchConstraints: {
      resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
    },
    matchConditions: [{ name: 'is-gateway', expression: "object.spec.containers[0].name == 'gateway'" }],
    reinvocationPolicy: 'Never',
    mutations: [{ patchType: 'JSONPatch', jsonPatch: { expression: `[${PATCHES}]` } }],
  }),
  object('MutatingAdmissionPolicyBinding', { policyName: 'slow-start' }),
];
