// An emulated CPU can take minutes to start Node, and the chart's liveness probe allows one. So that begins later.
const object = (kind, spec) => ({
  apiVersion: 'admissionregistration.k8s.io/v1beta1',
  kind,
  metadata: { name: 'slow-start' },
  spec,
});

const PATCH =
  "[JSONPatch{op: 'add', path: '/spec/containers/0/livenessProbe/initialDelaySeconds', value: 120}]";

export const SLOW_START = [
  object('MutatingAdmissionPolicy', {
    matchConstraints: {
      resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['pods'] }],
    },
    matchConditions: [{ name: 'has-probe', expression: 'has(object.spec.containers[0].livenessProbe)' }],
    reinvocationPolicy: 'Never',
    mutations: [{ patchType: 'JSONPatch', jsonPatch: { expression: PATCH } }],
  }),
  object('MutatingAdmissionPolicyBinding', { policyName: 'slow-start' }),
];
