// Detached commands on a real API server, with replicas of the gateway that come and go.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Client } from '../../dist/index.js';
import { startClusterWorld, startSluiceCluster, stopAll } from '../support/cluster/cluster-world.js';
import { grant } from '../support/cluster/rbac.js';
import { startGateway } from '../support/gateway/gateway.js';
import { GROUP, RULES } from '../support/gateway/manifests.js';
import { shellTemplate } from '../support/gateway/sessions.js';
import { isRunning, scratch, until, write } from '../support/processes.js';

const AFTER_SECONDS = 2;
const SLEEPER = ['sh', '-c', 'echo $$; exec sleep 600'];
const folder = scratch();
const setList = (text) => write(folder, 'block.yaml', text);
let cluster;
let world;
let app;

beforeAll(async () => {
  cluster = await startSluiceCluster(['leaver']);
  const idle = shellTemplate('idle');
  idle.metadata.annotations['sluice.dev/idle'] = JSON.stringify({
    afterSeconds: AFTER_SECONDS,
    suspend: { spec: { paused: true } },
  });
  await cluster.apply([shellTemplate(), idle]);
  const settings = { recheckSeconds: 1, kubernetes: { watch: true }, block: { file: setList('') } };
  const rights = {
    rbac: { patchEverywhere: true },
    idle: { instances: { enabled: true, fields: ['spec.paused'] } },
  };
  world = await startClusterWorld(cluster, settings, rights);
  app = await world.addAgent(['true'], { template: 'shell' });
});
afterAll(() => stopAll(world, cluster));

const as = (user, { url } = world.gateway) => new Client({ server: url, token: cluster.tokens[user] });
const expectEnded = (pid) => expect.poll(() => isRunning(pid), { timeout: 20_000 }).toBe(false);

async function detach(client, { ref }) {
  const { id } = await client.startCommand(ref, SLEEPER);
  return { id, pid: await until(async () => Number((await client.readOutput(ref, id)).output)) };
}

/** By a replica that is then killed. `getApp` runs once that is up. */
async function detachAndLose(getApp) {
  const replica = world.own(await startGateway(world.gateway.chart.settings));
  const own = await getApp();
  const started = await detach(as('owner', replica), own);
  await replica.stop('SIGKILL');
  return { ...started, own };
}

test('revoking the right ends access to a detached command, which runs on', async () => {
  const [role, binding] = grant('leaver', RULES.owner);
  await cluster.apply([role, binding]);
  const client = as('leaver');
  await until(() => client.keepsCommands(app.ref).catch(() => false));
  const { id, pid } = await detach(client, app);
  const session = await client.attach(app.ref, id);
  await cluster.remove(binding);
  await expect(session.exited).rejects.toThrow(/"leaver" cannot/);
  await expect(client.attach(app.ref, id)).rejects.toMatchObject({ status: 403 });
  expect(isRunning(pid)).toBe(true);
});

test('a command keeps its workload awake when its replica is gone, and only while it runs', async () => {
  const { pid, own } = await detachAndLose(() => world.addAgent(['true'], { template: 'shell' }));
  const [instance] = own.objects;
  const path = `/apis/${GROUP}/v1alpha1/instances/${own.name}`;
  await cluster.mustCall('PATCH', path, { spec: { template: 'idle' } }, 'application/merge-patch+json');
  const isSuspended = async () => (await cluster.get(instance)).spec.paused === true;
  const markers = new Set();
  await until(async () => {
    markers.add((await cluster.get(instance)).metadata.annotations?.['sluice.dev/last-activity']);
    await sleep(100);
    return markers.size > 3 || isSuspended();
  });
  expect(await isSuspended()).toBe(false);
  process.kill(pid);
  await until(isSuspended, 20_000);
});

test('blocking its object ends a command whose replica is gone', async () => {
  const { pid, own } = await detachAndLose(() => world.addAgent(['true'], { template: 'shell' }));
  const patch = { metadata: { annotations: { 'sluice.dev/blocked': 'unpaid' } } };
  await cluster.mustCall(
    'PATCH',
    `/apis/${GROUP}/v1alpha1/instances/${own.name}`,
    patch,
    'application/merge-patch+json',
  );
  await expectEnded(pid);
});

test('blocking a group of its user ends a command whose replica is gone', async () => {
  const { pid } = await detachAndLose(() => app);
  setList('groups: [tenants]');
  await expectEnded(pid);
});
