import { workloadIn } from '../../../dist/cli/inject/input.js';
import { planInjection } from '../../../dist/cli/inject/plan.js';
import { planRemoval } from '../../../dist/cli/inject/remove.js';

export const APP = { name: 'app', image: 'shop', command: ['serve'], ports: [{ containerPort: 8080 }] };
export const SIDECAR = { name: 'sidecar', image: 'mesh', command: ['mesh'] };

export function deployment({
  kind = 'Deployment',
  name = 'shop',
  uid = 'uid-1',
  replicas,
  labels,
  app,
  annotations,
  ...pod
} = {}) {
  const template = { metadata: { annotations }, spec: { containers: [{ ...APP, ...app }], ...pod } };
  const metadata = { name, namespace: 'team-a', uid: uid ?? undefined, labels };
  return { kind, metadata, spec: { replicas, template } };
}

function partsOf({ objects: [patch, service, secret], warnings }) {
  const pod = patch.spec.template.spec;
  return { patch, service, secret, pod, container: pod.containers[0], warnings: warnings.join('\n') };
}

export function plan(settings, { command = [], ...flags } = {}) {
  const input = workloadIn([deployment(settings)], 'input');
  return partsOf(planInjection(input, command, { image: 'sluice', ...flags }));
}

export const removal = (settings) => partsOf(planRemoval(workloadIn([deployment(settings)], 'input')));

/** The settings of a Deployment that has been patched, and whose container has then had `changes`. */
export function injected(settings, flags, changes) {
  const { patch, pod, container } = plan(settings, flags);
  const app = { ...APP, ...settings?.app, ...JSON.parse(JSON.stringify(container)), ...changes };
  return { ...pod, annotations: patch.spec.template.metadata.annotations, containers: [app, SIDECAR] };
}
