import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { addTlsGateway } from '../support/cluster/kubeconfig.js';
import { expectCommandError } from '../support/gateway/refusals.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { freePort, runSluice, scratch, write } from '../support/processes.js';

const kind = (resource, namespaced) => ({
  ...{ group: 'example.com', version: 'v1', resource, namespaced, runtimeNamespace: '{namespace}' },
  dataPlane: { endpoints: { status: { fromStatus: true } } },
});
const world = useFilesWorld(
  { kinds: [kind('sites', true), kind('zones', false)] },
  { owner: [{ resources: ['*'], verbs: ['*'] }] },
);

let cluster;
beforeAll(async () => {
  cluster = await addTlsGateway(world);
});

/** A kubeconfig whose context `good` leads to the gateway. */
const kubeconfigWith = (context) =>
  write(scratch(), 'kubeconfig', {
    'current-context': 'broken',
    contexts: [{ name: 'good', context: { cluster: 'c', user: 'u', ...context } }],
    clusters: [{ name: 'c', cluster }],
    users: [{ name: 'u', user: { tokenFile: join(world.folder, 'owner.token') } }],
  });

test('without a server, the kubeconfig is used', async () => {
  const app = await world.addAgent(['sh', '-c', 'seq 5; exec sleep 60']);
  const result = await runSluice(['logs', app.name, '--tail', '2', '--context', 'good'], {
    env: { KUBECONFIG: kubeconfigWith() },
  });
  expect(result).toEqual({ code: 0, stdout: '4\n5\n', stderr: '' });
});

test('--context beats the server, the token and the workspace in the variables', async () => {
  const { name } = await world.add();
  const other = { SLUICE_SERVER: 'http://127.0.0.1:1', SLUICE_TOKEN: 'other', SLUICE_WORKSPACE: 'other' };
  const env = { ...other, KUBECONFIG: kubeconfigWith() };
  expect(await runSluice(['describe', name, '--context', 'good'], { env })).toMatchObject({
    code: 0,
    stderr: '',
  });
});

describe("the context's namespace", () => {
  const inTeamA = (...args) =>
    runSluice([...args, '--context', 'good'], {
      env: { KUBECONFIG: kubeconfigWith({ namespace: 'team-a' }) },
    });
  const object = (kind, name, namespace) => ({
    apiVersion: 'example.com/v1',
    kind,
    metadata: { name, namespace },
    status: { namespace },
  });
  beforeAll(() =>
    world.apply([
      object('Site', 'blog', 'team-a'),
      object('Site', 'blog', 'team-b'),
      object('Zone', 'north'),
    ]),
  );

  test('is the default for -n', async () => {
    expect((await inTeamA('call', 'sites/blog', 'status')).stdout).toContain('team-a');
  });

  test('gives way to -n', async () => {
    expect((await inTeamA('call', 'sites/blog', 'status', '-n', 'team-b')).stdout).toContain('team-b');
  });

  test('is not used for a kind that has none', async () => {
    expect(await inTeamA('call', 'zones/north', 'status')).toMatchObject({ code: 0, stderr: '' });
  });

  test.each([
    [[], 1],
    [['-A'], 2],
  ])('with list %j, gives %d rows', async (flags, rows) => {
    expect((await inTeamA('list', 'sites', ...flags)).stdout.match(/blog/g)).toHaveLength(rows);
  });
});

test('a wrong token is a one-line error', async () => {
  const { name } = await world.add();
  expectCommandError(await world.sluice('logs', name, '--token', 'guess'), /401/);
});

test('a server that is not there is a one-line error', async () => {
  const server = `http://127.0.0.1:${await freePort()}`;
  expectCommandError(await world.sluice('logs', 'any', '--server', server), /ECONNREFUSED/);
});
