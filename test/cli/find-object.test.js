import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { outageOf } from '../../dist/kube/api-call.js';
import { expectCommandError } from '../support/gateway/refusals.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { freePort, runSluice } from '../support/processes.js';

const kind = (resource, more) => ({
  ...{ group: 'apps', version: 'v1', resource, namespaced: true, runtimeNamespace: '{namespace}' },
  dataPlane: { endpoints: { status: { fromStatus: true } } },
  ...more,
});
const world = useFilesWorld(
  { kinds: [kind('deployments'), kind('statefulsets', { selector: { on: 'yes' } }), kind('policies')] },
  {
    owner: [{ resources: ['*'], verbs: ['*'] }],
    tenant: [{ resources: ['deployments', 'statefulsets'], verbs: ['get', 'list'] }],
    deployer: [{ resources: ['deployments'], verbs: ['get'] }],
  },
);
const object = (kind, name, namespace = 'team-a', labels = { on: 'yes' }) => ({
  apiVersion: 'apps/v1',
  kind,
  metadata: { name, namespace, labels },
  status: { kind },
});
const as = (user, ...args) => world.sluice(...args, '--token', world.tokens[user]);

beforeAll(async () => {
  (await world.add({ name: 'both' })).workload.handle = (_request, response) => response.end();
  await world.apply([
    ...['shop', 'twin', 'both'].map((name) => object('Deployment', name)),
    object('Deployment', 'plain', 'default'),
    object('StatefulSet', 'twin'),
    object('StatefulSet', 'db'),
    object('StatefulSet', 'off', 'team-a', {}),
    object('Policy', 'rule'),
  ]);
});

/** A proxy that keeps the path of each call, and answers 503 to those that match `failing`. */
async function startCounting(failing, body = 'outage') {
  const paths = [];
  const server = createServer((request, response) => {
    const { url: path, method, headers } = request;
    paths.push(path);
    if (failing?.test(path)) return response.writeHead(503, { 'Sluice-Error': 'authorize' }).end(body);
    const relay = (answer) => answer.pipe(response.writeHead(answer.statusCode, answer.headers));
    request.pipe(forward(world.gateway.url, { path, method, headers }, relay));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { paths, flags: ['--server', `http://127.0.0.1:${server.address().port}`] };
}

test.each([
  ['shop', 'Deployment'],
  ['db', 'StatefulSet'],
  ['deploy/twin', 'Deployment'],
  ['StatefulSet.apps/twin', 'StatefulSet'],
  ['policy/rule', 'Policy'],
])('%s is found as a %s', async (target, kind) => {
  expect(JSON.parse((await world.sluice('call', target, 'status', '-n', 'team-a')).stdout)).toEqual({ kind });
});

test.each(['plain', 'deploy/plain'])('with no namespace to go by, %s is in "default"', async (target) => {
  expect((await world.sluice('describe', target)).stdout).toMatch(/^Namespace: +default$/m);
});

test('a name that several kinds have is an error that lists them', async () => {
  expectCommandError(
    await world.sluice('logs', 'twin', '-n', 'team-a'),
    /deployments\/twin, statefulsets\/twin\n/,
  );
});

test('an object that the caller may not get is no rival', async () => {
  expect((await as('deployer', 'call', 'twin', 'status', '-n', 'team-a')).stdout).toContain('Deployment');
});

test.each([
  ['describe both', 1],
  ['logs both', 2],
  ['call both status', 2],
  ['call both process -c main', 1],
])('%s means the Instance, and makes %d calls', async (command, count) => {
  const { paths, flags } = await startCounting();
  await world.sluice(...command.split(' '), '-n', 'team-a', ...flags);
  expect(paths).toEqual(Array(count).fill(expect.stringContaining('/instances/both')));
});

test.each([
  ['both', /instances/],
  ['twin', /statefulsets/],
])('%s is not taken for another kind during an outage of %s', async (name, failing) => {
  const { flags } = await startCounting(failing);
  expectCommandError(await world.sluice('describe', name, '-n', 'team-a', ...flags), /outage \(503\)/);
});

test.each([403, 404])(
  'Instances are passed over if the gateway itself gets a %d for them',
  async (status) => {
    const refusal = outageOf(
      { step: 'authorize', path: '/apis/a.b/v1/instances/shop' },
      { status, body: {} },
    );
    const { flags } = await startCounting(/instances/, refusal.body());
    expect((await world.sluice('call', 'shop', 'status', '-n', 'team-a', ...flags)).stdout).toContain(
      'Deployment',
    );
  },
);

describe('a name that is not found', () => {
  test('is told with the namespace, the kinds and the missing right, and no word of Instances', async () => {
    expect((await as('tenant', 'logs', 'absent', '-n', 'team-a')).stderr).toBe(
      'error: no object named "absent" was found in namespace "team-a" among deployments, statefulsets, policies; you have no right to get that name in policies\n',
    );
  });

  test('is told with the label that it lacks', async () => {
    expectCommandError(await as('tenant', 'logs', 'off', '-n', 'team-a'), /with the label on=yes/);
  });

  test('names Instances to a caller who has some', async () => {
    expectCommandError(await world.sluice('logs', 'absent'), /among instances, deployments/);
  });
});

test('an unknown resource is an error that lists the kinds', async () => {
  expectCommandError(
    await world.sluice('logs', 'svc/shop'),
    /"svc"; try deployments, statefulsets, policies\n/,
  );
});

describe('list', () => {
  const names = ({ stdout }) => stdout.match(/^[a-z]\S*/gm);

  test('shows each kind that the caller may list, by names that other commands take', async () => {
    const result = await as('tenant', 'list', '-n', 'team-a');
    const deployments = ['both', 'shop', 'twin'].map((name) => `deployments/${name}`);
    expect([names(result).sort(), result.stderr]).toEqual([
      [...deployments, 'statefulsets/db', 'statefulsets/twin'],
      '',
    ]);
  });

  test('shows Instances first, by their bare names', async () => {
    expect(names(await world.sluice('list', '-n', 'team-a'))[0]).toBe('both');
  });

  test('shows the other kinds during an outage of one, and exits 1', async () => {
    const { flags } = await startCounting(/deployments/);
    expect(await world.sluice('list', '-n', 'team-a', ...flags)).toEqual({
      code: 1,
      stdout: expect.stringContaining('statefulsets/db'),
      stderr: 'error: deployments: outage (503)\n',
    });
  });

  test('takes a singular', async () => {
    expect(names(await world.sluice('list', 'policy', '-n', 'team-a'))).toEqual(['rule']);
  });

  test('with no right to any kind is an error', async () => {
    expectCommandError(await as('deployer', 'list', '-n', 'team-a'), /no right to list deployments/);
  });
});

test('kubeconfig with no gateway to ask prints the view of Instances, and warns', async () => {
  const server = `https://127.0.0.1:${await freePort()}`;
  expect(await runSluice(['kubeconfig', '--server', server, '--token', 'token'])).toEqual({
    code: 0,
    stdout: expect.stringContaining('/podviews/instances/proxy'),
    stderr: expect.stringMatching(/^warning: .*sluice kubeconfig all.*ECONNREFUSED/),
  });
});
