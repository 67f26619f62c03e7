import { expect, test } from 'vitest';
import { contractOfTemplate } from '../../../dist/features/faros/template.js';
import { finishConfig } from '../../../dist/gateway/config.js';

const KIND = {
  group: 'apps',
  version: 'v1',
  resource: 'deployments',
  namespaced: true,
  runtimeNamespace: '{namespace}',
};
const LOG = { verbs: ['log'] };
const load = (kind, more) => finishConfig({ kinds: [{ ...KIND, ...kind }], ...more });

test('a kind with pods needs no dataPlane, and has only the verbs that it lists', () => {
  const { contract } = load({ pods: { verbs: ['log', 'proxy'] } }).catalog.kinds.get('deployments');
  expect([...contract.verbs.keys()]).toEqual(['log', 'proxy']);
});

test.each([
  ['neither pods nor a dataPlane', {}, /dataPlane: is required unless the kind has pods/],
  ['no verbs', { pods: {} }, /pods\.verbs: is required/],
  [
    'an unknown verb',
    { pods: { verbs: ['logs'] } },
    /pods\.verbs\[0\]: must be log or exec or portforward or proxy/,
  ],
  ['a misspelt key', { pods: { ...LOG, label: {} } }, /pods\.label: unknown key/],
  [
    'labels without {name}',
    { pods: { ...LOG, labels: { tier: 'web' } } },
    /pods\.labels: must hold \{name\}/,
  ],
  [
    'labels that are the same in two namespaces',
    { runtimeNamespace: 'shared', pods: { ...LOG, labels: { app: '{name}' } } },
    /pods\.labels: must hold \{namespace\}/,
  ],
  [
    'a label that would run into another',
    { pods: { ...LOG, labels: { 'a=b,c': '{name}' } } },
    /must be a label's key/,
  ],
  ['the name of the view', { resource: 'all', pods: LOG }, /resource: "all" is taken/],
])('a kind with %s is refused', (_what, kind, message) => {
  expect(() => load(kind)).toThrow(message);
});

test('pods is refused on the files source', () => {
  expect(() => load({ pods: LOG }, { files: { directory: '.' } })).toThrow('pods: needs a cluster');
});

test('on kcp, pods needs labels', () => {
  const runtimeNamespace = '{workspace}-{namespace}';
  expect(() => load({ runtimeNamespace, pods: LOG }, { kubernetes: { kcp: true } })).toThrow(
    'pods.labels: is required',
  );
});

test.each([
  ['verbs: [log]', /sluice\.dev\/pods: it is not a JSON object/],
  ['{"verbs": ["shell"]}', /sluice\.dev\/pods: verbs\.0: /],
])("a Template's annotation %s names its mistake", (text, message) => {
  const template = { metadata: { annotations: { 'sluice.dev/pods': text } }, spec: {} };
  expect(() => contractOfTemplate('app', template)).toThrow(message);
});
