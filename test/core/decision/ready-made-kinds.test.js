import { expect, test } from 'vitest';
import { finishConfig } from '../../../dist/gateway/config.js';
import { kindPath } from '../../support/cluster/examples.js';
import { controlToken, secret, service, slice, template } from '../../support/gateway/manifests.js';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { runSluice, write } from '../../support/processes.js';

const TOKEN_HEADER = 'x-sandbox-control-token';
const ENABLED = { 'sluice.dev/enabled': 'true' };
const web = { serviceName: '{name}', port: 'http' };
const deployments = {
  group: 'apps',
  version: 'v1',
  resource: 'deployments',
  namespaced: true,
  runtimeNamespace: '{namespace}',
  selector: ENABLED,
  tokenlessVerbs: ['proxy', 'app/sync'],
  dataPlane: {
    tokenSecretName: '{name}-token',
    endpoints: { proxy: web, process: web },
    components: { app: { exec: {}, endpoints: { sync: web } } },
  },
};
const world = useFilesWorld({ kinds: [deployments] }, { owner: [{ resources: ['*'], verbs: ['*'] }] });

async function addDeployment(labels = ENABLED) {
  const name = world.uniqueName();
  await world.apply([
    { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name, namespace: 'team', labels } },
    service(name, 'team'),
    slice(name, 'team', name, await world.workload({ name })),
    secret(`${name}-token`, 'team', controlToken(name)),
  ]);
  return { name, send: (rest) => world.send(kindPath('team', `deployments/${name}${rest}`)) };
}

async function render() {
  const config = write(world.folder, 'render.json', { kinds: [deployments] });
  const args = ['render', `${world.folder}/manifests/all.json`, '--config', config, '-o', 'json'];
  return JSON.parse((await runSluice(args)).stdout);
}

test.each([{}, { 'sluice.dev/enabled': 'false' }])('an object labelled %j is not found', async (labels) => {
  const { send } = await addDeployment(labels);
  for (const rest of ['', '/proxy']) expectRefusal(await send(rest), 404, 'authorize', /enabled=true/);
});

test('render leaves out what the selector does', async () => {
  const [served, other] = [await addDeployment(), await addDeployment({})];
  const instances = (await render()).map(({ instance }) => instance);
  expect(instances).toContain(`deployments/team/${served.name}`);
  expect(instances).not.toContain(`deployments/team/${other.name}`);
});

test('tokenSecretName names the control token’s Secret', async () => {
  const { name, send } = await addDeployment();
  expect((await send('/process')).json.headers[TOKEN_HEADER]).toBe(controlToken(name));
});

test('a kind’s tokenless verb is sent no token', async () => {
  const { send } = await addDeployment();
  expect((await send('/proxy')).json.headers).not.toHaveProperty(TOKEN_HEADER);
});

test('exec keeps the token when its sync verb is tokenless', async () => {
  const { name } = await addDeployment();
  const exec = (await render()).find((it) => it.instance.endsWith(`/${name}`) && it.verb === 'app/exec');
  expect(exec.target).toContain(`token from ${name}-token`);
});

test('a Template’s tokenless verb is sent no token, not even the caller’s own', async () => {
  const tokenless = template('tokenless');
  tokenless.metadata.annotations['sluice.dev/tokenless-verbs'] = 'api, proxy';
  await world.apply([tokenless]);
  const app = await world.add({ template: 'tokenless' });
  const { json } = await world.send(app.at('/proxy'), { headers: { [TOKEN_HEADER]: 'forged' } });
  expect(json.headers).not.toHaveProperty(TOKEN_HEADER);
});

test('a status may give its Service and Secret as plain names', async () => {
  const app = await world.add({ name: 'plain', status: { serviceRef: 'plain', controlSecretRef: 'plain' } });
  expect((await world.send(app.at('/api'))).json.headers[TOKEN_HEADER]).toBe(controlToken('plain'));
});

test('a Service with no ports is reached at each verb’s own number', async () => {
  const backends = [await world.workload({ name: 'one' }), await world.workload({ name: 'two' })];
  const numbered = template('numbered');
  for (const [index, verb] of ['proxy', 'api'].entries())
    numbered.spec.dataPlane.endpoints[verb].port = backends[index].port;
  await world.apply([numbered]);
  const edit = ({ service, slice }) => {
    service.spec = { clusterIP: 'None' };
    slice.ports = null;
  };
  const app = await world.add({ template: 'numbered', backends: [backends[0]], edit });
  expect((await world.send(app.at('/proxy'))).json.name).toBe('one');
  expect((await world.send(app.at('/api'))).json.name).toBe('two');
  expectRefusal(await world.send(app.at('/log')), 409, 'confine', /only a number/);
});

test.each([
  [{ tokenlessVerbs: ['app/exec'] }, /tokenlessVerbs: "app\/exec" must be one of proxy, process, app\/sync/],
  [{ selector: { matchLabels: ENABLED } }, /selector.matchLabels: must be a string/],
  [{ dataPlane: { ...deployments.dataPlane, tokenSecretPath: 'status.secret' } }, /remove one of the two/],
  [{ dataPlane: { ...deployments.dataPlane, tokenSecretName: '../{name}' } }, /must give a Secret's name/],
])('a kind with %j is refused', (change, problem) => {
  expect(() => finishConfig({ kinds: [{ ...deployments, ...change }] })).toThrow(problem);
});
