import { expect, test } from 'vitest';
import { finishConfig } from '../../../dist/gateway/config.js';
import { service, slice } from '../../support/gateway/manifests.js';
import { LINKS, NAVIGATION, previewSettings, signIn } from '../../support/gateway/previews.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';

const http = { serviceName: '{name}', port: 'http' };
const kind = { group: 'apps', version: 'v1', namespaced: true, runtimeNamespace: '{namespace}' };
const deployments = {
  ...kind,
  resource: 'deployments',
  previewVerbs: ['web/proxy'],
  previewCalls: ['web/proxy=api'],
  previewHost: 'public',
  dataPlane: {
    endpoints: { api: { ...http, upstreamPath: '/v1' }, status: { fromStatus: true } },
    components: { web: { endpoints: { proxy: http, log: http } } },
  },
};
const statefulsets = {
  ...kind,
  resource: 'statefulsets',
  previewVerbs: ['proxy'],
  dataPlane: { endpoints: { proxy: http } },
};
const world = useFilesWorld(
  { kinds: [deployments, statefulsets], previews: previewSettings() },
  { owner: [{ resources: ['*'], verbs: ['*'] }] },
);

async function open(kind, { isRunning }) {
  const name = world.uniqueName();
  await world.apply([
    { apiVersion: 'apps/v1', kind, metadata: { name, namespace: 'team' } },
    service(name, 'team'),
    ...(isRunning ? [slice(name, 'team', name, await world.workload({ name }))] : []),
  ]);
  const body = { spec: { name, resource: `${kind.toLowerCase()}s` } };
  const links = LINKS.replace('/previewlinks', '/namespaces/team$&');
  const { json } = await world.send(links, { method: 'POST', body });
  return { name, ...(await signIn(world.gateway, json.status)) };
}

test('previewHost keeps the public Host', async () => {
  const { send, origin } = await open('Deployment', { isRunning: true });
  expect((await send()).json.headers.host).toBe(new URL(origin).host);
});

test('previewCalls serves another verb', async () => {
  const { send } = await open('Deployment', { isRunning: true });
  expect((await send('/.sluice/verbs/api/items')).json.url).toBe('/v1/items');
});

test('the command for the log names the resource, the namespace and the component', async () => {
  const { send, name } = await open('Deployment', { isRunning: false });
  const { text } = await send('/', { headers: NAVIGATION });
  expect(text).toContain(`<pre>sluice logs deployments/${name} -n team -c web</pre>`);
});

test('a kind with no log is given no command for it', async () => {
  const { send } = await open('StatefulSet', { isRunning: false });
  const { text } = await send('/', { headers: NAVIGATION });
  expect([text.includes('not answering'), text.includes('sluice logs')]).toEqual([true, false]);
});

test.each(['api', 'api=web/proxy', 'web/proxy=status', 'web/proxy=missing'])(
  'previewCalls may not hold %s',
  (call) => {
    const kinds = [{ ...deployments, previewCalls: [call] }];
    expect(() => finishConfig({ kinds })).toThrow(`previewCalls: "${call}" must be`);
  },
);
