import { expect, test } from 'vitest';
import { finishConfig, warningsIn } from '../../dist/gateway/config.js';
import { exampleKinds, examplePath } from '../support/cluster/examples.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { runSluice, scratch, write } from '../support/processes.js';

const JOINED = '{namespace}-{name}';
const [crossplane] = exampleKinds('crossplane');
const apps = (runtimeNamespace, serviceLabels = {}) => ({
  kinds: [{ ...crossplane, runtimeNamespace, serviceLabels }],
});
const onKcp = (runtimeNamespace) => ({ kubernetes: { kcp: true }, runtimeNamespace });
const WARNING = /apps: runtimeNamespace .*\{namespace\}-\{name\}.* can be the same for two objects/;
const IDLE = { afterSeconds: 2, suspend: { spec: { replicas: 0 } } };
const world = useFilesWorld({ kinds: [{ ...apps(JOINED).kinds[0], idle: IDLE }] });

test.each([
  ['two names joined', apps(JOINED), /two objects/],
  ['two names joined by more than a dash', apps('{name}--in--{namespace}'), /two objects/],
  ['two names joined in a label', apps('shared', { owner: JOINED }), /serviceLabels owner/],
  ['a workspace that runs into a name', onKcp('{workspace}{name}'), /two workspaces/],
])('%s can collide', (_name, settings, warning) => {
  expect(warningsIn(finishConfig(settings))).toEqual([expect.stringMatching(warning)]);
});

test.each([
  ['the defaults', {}],
  ['Instances, which have one namespace', { runtimeNamespace: JOINED }],
  ['joined names that a label tells apart', apps(JOINED, { owner: '{name}' })],
  ['a workspace that a dash ends', onKcp('{workspace}-{name}')],
])('%s cannot collide', (_name, settings) => {
  expect(warningsIn(finishConfig(settings))).toEqual([]);
});

test('the gateway warns at start', () => {
  expect(world.gateway.stdout).toMatch(WARNING);
});

test('with idle, the files source logs that it suspends nothing', () => {
  expect(world.gateway.stdout).toContain('apps: idle has no effect: the files source suspends nothing');
});

test('with idle, a cluster gives no warning', () => {
  expect(warningsIn(finishConfig({ kubernetes: {}, kinds: [{ ...crossplane, idle: IDLE }] }))).toEqual([]);
});

test('render warns on stderr', async () => {
  const config = write(scratch(), 'gateway.json', apps(JOINED));
  const { stderr } = await runSluice([
    'render',
    examplePath('crossplane', 'manifests.yaml'),
    '--config',
    config,
  ]);
  expect(stderr).toMatch(WARNING);
});
