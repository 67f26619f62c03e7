// What people see of a suspended object, with the command line, unmodified kubectl and a real API server.
import { existsSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { markerPatch, suspendPatch } from '../../dist/features/idle/patches.js';
import { idleOfAnnotation } from '../../dist/features/idle/policy.js';
import { startAgent } from '../support/agent/agent.js';
import {
  aggregate,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { kubeconfigOf } from '../support/cluster/kubeconfig.js';
import { binding, grant } from '../support/cluster/rbac.js';
import { controlToken, GROUP, SERVICE_PORTS } from '../support/gateway/manifests.js';
import {
  makeLink,
  NAVIGATION,
  previewSettings,
  previewTemplate,
  signIn,
} from '../support/gateway/previews.js';
import { VIEW } from '../support/gateway/sessions.js';
import { mcpForTest } from '../support/mcp.js';
import { WEBSOCKET_HEADERS } from '../support/net/frames.js';
import { startTcp } from '../support/net/tcp.js';
import { findProgram, freePort, scratch, start, startSluice, until, write } from '../support/processes.js';

const IDLE = JSON.stringify({ afterSeconds: 3600, suspend: { spec: { paused: true } } });
const RIGHTS = {
  rbac: { patchEverywhere: true },
  idle: { instances: { enabled: true, fields: ['spec.paused'] } },
};
const WAKING = / is waking; waiting for it\n/;
const home = scratch();
let cluster;
let world;
let echo;
let agent;
let kubeconfigs;

function idleTemplate(name, annotations) {
  const manifest = previewTemplate('proxy', name);
  Object.assign(
    manifest.metadata.annotations,
    { 'sluice.dev/idle': IDLE, 'sluice.dev/tcp-verbs': 'portforward' },
    annotations,
  );
  manifest.spec.dataPlane.components.main.endpoints.sync.methods.push('GET');
  return manifest;
}

beforeAll(async () => {
  cluster = await startSluiceCluster();
  await cluster.apply([
    idleTemplate('bounded'),
    idleTemplate('shell', { 'sluice.dev/interactive': 'main' }),
    ...grant('owner', [{ apiGroups: [GROUP], resources: ['instances'], verbs: ['list', 'watch'] }], {
      name: 'lists',
    }),
  ]);
  const settings = { aggregation: true, cacheSeconds: 0.2, previews: previewSettings() };
  world = await startClusterWorld(cluster, settings, RIGHTS);
  const release = await aggregate(world);
  await cluster.apply([binding('tenants', `${release}-caller`, { subjectKind: 'Group' })]);
  const through = (server) =>
    kubeconfigOf(
      { server, 'certificate-authority-data': btoa(cluster.ca.cert) },
      { token: cluster.tokens.owner },
    );
  kubeconfigs = {
    sluice: write(home, 'sluice', through(cluster.url)),
    kubectl: write(home, 'kubectl', through(cluster.url + VIEW)),
  };
  echo = await startTcp(world);
  agent = await newAgent('echo hello');
});
afterAll(() => stopAll(world, cluster));

const envOf = (program) => ({
  env: { HOME: home, PATH: process.env.PATH, KUBECONFIG: kubeconfigs[program] },
});
const sluice = (...args) => world.own(startSluice(args, envOf('sluice')));
const kubectl = (...args) => world.own(start(findProgram('kubectl'), args, envOf('kubectl')));
const outcomeOf = async (program) => ({
  code: await program.exited,
  stdout: program.stdout,
  stderr: program.stderr,
});

async function newAgent(script, options) {
  const started = await startAgent(['sh', '-c', `${script}; sleep 600`], {
    host: world.host,
    token: controlToken('all'),
    ...options,
  });
  return world.own(Object.assign(started, { tcpPort: echo.port }));
}

/** An Instance whose controller is the test. */
async function add({ template = 'shell', backend = agent } = {}) {
  const edit = ({ secret }) => Object.assign(secret.data, { token: btoa(controlToken('all')) });
  const app = await world.add({ template, backends: [backend], edit });
  const [instance, , , slice] = app.objects;
  const patch = (body) =>
    cluster.mustCall(
      'PATCH',
      `/apis/${GROUP}/v1alpha1/instances/${app.name}`,
      body,
      'application/merge-patch+json',
    );
  const isSuspended = async () => (await cluster.get(instance)).spec.paused === true;
  const described = () => cluster.call('GET', `/apis/subresources.sluice.dev/v1alpha1/instances/${app.name}`);
  await patch(markerPatch(undefined, new Date()));
  return Object.assign(app, {
    isSuspended,
    woken: () => until(async () => !(await isSuspended())),
    async suspend() {
      await patch(suspendPatch(await cluster.get(instance), idleOfAnnotation(IDLE).idle, new Date()));
      await cluster.apply([{ ...slice, endpoints: [] }]);
      await until(async () => (await described()).json.state === 'suspended');
      return app;
    },
    /** Starts the workload, once a call has asked for that. */
    async start() {
      await app.woken();
      const observedGeneration = (await cluster.get(instance)).metadata.generation;
      const conditions = [{ type: 'Ready', status: 'True', observedGeneration }];
      await cluster.apply([{ ...instance, status: { observedGeneration, conditions } }, slice]);
    },
  });
}

const addSuspended = async (options) => (await add(options)).suspend();

async function echoed(forwarder) {
  const [, port] = await forwarder.waitFor(/127\.0\.0\.1:(\d+)/);
  return text(connect({ host: '127.0.0.1', port, allowHalfOpen: true }).end('ping'));
}

describe.concurrent('the command line says that it is waking, and is then served:', () => {
  test.each([
    ['call', 'shell', (name) => ['call', name, 'process'], '"running":true'],
    ['logs', 'shell', (name) => ['logs', name], 'hello\n'],
    ['logs --all-replicas', 'shell', (name) => ['logs', name, '--all-replicas'], '] hello\n'],
    ['interactive exec', 'shell', (name) => ['exec', name, '--', 'echo', 'ran'], 'ran\n'],
    ['bounded exec', 'bounded', (name) => ['exec', name, '--', 'echo', 'ran'], 'ran\n'],
    ['sync', 'shell', (name) => ['sync', join(write(scratch(), 'a', 'a'), '..'), name], 'Synced: 1 changed'],
  ])('%s', async (_name, template, argsFor, output) => {
    const app = await addSuspended({ template });
    const command = sluice(...argsFor(app.name));
    await command.waitFor(WAKING);
    await app.start();
    expect(await outcomeOf(command)).toEqual({
      code: 0,
      stdout: expect.stringContaining(output),
      stderr: `${app.name} is waking; waiting for it\n`,
    });
  });

  test('port-forward', async () => {
    const app = await addSuspended();
    const forwarder = sluice('port-forward', app.name, '0');
    const answer = echoed(forwarder);
    await forwarder.waitFor(WAKING);
    await app.start();
    expect(await answer).toBe('ping');
  });
});

test('sluice mcp starts without waking an object, and a tool then wakes it', async () => {
  const app = await addSuspended();
  const mcp = await mcpForTest([app.name], envOf('sluice'));
  expect([await mcp.names(), await app.isSuspended()]).toEqual([
    expect.arrayContaining(['start_command']),
    true,
  ]);
  const result = mcp.call('run_command', { command: 'echo ran' });
  await app.start();
  expect((await result).body).toBe('ran\n');
});

describe.concurrent('kubectl wakes an object, and is then served:', () => {
  test.each([
    ['logs', 'shell', (name) => ['logs', name], 'hello\n'],
    ['interactive exec', 'shell', (name) => ['exec', name, '--', 'echo', 'ran'], 'ran\n'],
    ['bounded exec', 'bounded', (name) => ['exec', name, '--', 'echo', 'ran'], 'ran\n'],
  ])('%s', async (_name, template, argsFor, output) => {
    const app = await addSuspended({ template });
    const command = kubectl(...argsFor(app.name));
    await app.start();
    expect(await outcomeOf(command)).toMatchObject({ code: 0, stdout: expect.stringContaining(output) });
  });

  test('port-forward', async () => {
    const app = await addSuspended();
    const answer = echoed(kubectl('port-forward', app.name, `:${SERVICE_PORTS.tcp}`));
    await app.start();
    expect(await answer).toBe('ping');
  });
});

describe.concurrent('looking', () => {
  test.each([
    [
      'kubectl get pods',
      () => kubectl('get', 'pods'),
      'NAME +False +Suspended +shell +\\w+ +\\w+ ago +<none>',
    ],
    ['kubectl get pod', (name) => kubectl('get', 'pod', name), 'SUSPENDS-IN\nNAME +False +Suspended'],
    ['sluice list', () => sluice('list'), 'NAME +False +Suspended +shell +\\w+ +\\w+ ago +<none>'],
    ['sluice describe', (name) => sluice('describe', name), 'State: +suspended\nLast activity: +\\d{4}-'],
  ])('with %s shows a suspension, and wakes nothing', async (_name, look, row) => {
    const app = await addSuspended();
    expect((await outcomeOf(look(app.name))).stdout).toMatch(new RegExp(row.replace('NAME', app.name)));
    expect(await app.isSuspended()).toBe(true);
  });

  test('with sluice describe shows the last call and the time left', async () => {
    const { name } = await add();
    await sluice('call', name, 'process').exited;
    expect((await outcomeOf(sluice('describe', name))).stdout).toMatch(
      /State: +running\nLast activity: .*\nLast call: +process \(\w+\)\nSuspends in: +6\dm, at /,
    );
  });

  test('with sluice describe shows why an object is not suspended', async ({ expect }) => {
    const { name } = await add();
    await cluster.kubectl(['annotate', 'instance', name, 'sluice.dev/keep-awake=true']);
    await expect
      .poll(async () => (await outcomeOf(sluice('describe', name))).stdout)
      .toMatch(/Not suspended: .*keep-awake/);
  });

  test('with kubectl get pods -w follows a suspension and a wake', async () => {
    const app = await add();
    const watch = kubectl('get', 'pods', '-w', '--field-selector', `metadata.name=${app.name}`);
    await watch.waitFor(/ Ready .* ago +6\dm\n/);
    await app.suspend();
    sluice('call', app.name, 'process');
    await watch.waitFor(/ Waking /);
    expect(watch.stdout).toMatch(/^NAME .*\n.* Ready .*\n.* Suspended .*\n.* Waking /);
    await app.start();
  });
});

describe.concurrent('what repeats by itself leaves an object suspended:', () => {
  /** The second refusal shows that the first has not ended the command, nor been told twice. */
  const refusedTwice = ({ name }) =>
    until(
      () =>
        world.gateway.logs().filter(({ instance, status }) => instance === name && status === 503).length >=
        2,
    );

  test.each([
    ['logs -f', []],
    ['logs -f --all-replicas', ['--all-replicas']],
  ])('%s says so once, and goes on after a wake', async (_name, flags) => {
    const ports = ['--port', `${await freePort()}`, '--exec-port', `${await freePort()}`];
    const backend = await newAgent('echo before', { moreFlags: ports });
    const app = await add({ backend });
    const follower = sluice('logs', app.name, '-f', ...flags);
    await follower.waitFor(/before/);
    await app.suspend();
    await backend.stop();
    await follower.waitFor(/is suspended/);
    // With --all-replicas it looks at the index, which is never refused.
    if (flags.length === 0) await refusedTwice(app);
    expect([await app.isSuspended(), follower.stderr.match(/is suspended/g).length]).toEqual([true, 1]);

    await newAgent('echo after', { moreFlags: ports });
    sluice('call', app.name, 'process');
    await app.start();
    await follower.waitFor(/after\n/);
  });

  test('sync --watch says so, and wakes it when a file changes', async () => {
    const backend = await newAgent('true');
    const app = await add({ backend });
    const folder = scratch();
    const watcher = sluice('sync', folder, app.name, '--watch');
    await watcher.waitFor(/Synced/);
    await app.suspend();
    await watcher.waitFor(/is suspended/);
    expect(await app.isSuspended()).toBe(true);
    write(folder, 'new', 'text');
    await app.start();
    await until(() => existsSync(join(backend.workdir, 'new')));
  });
});

describe.concurrent('on a preview,', () => {
  let gateway;
  beforeAll(async () => {
    gateway = await world.addGateway({ aggregation: false }, RIGHTS);
  });

  async function visitSuspended() {
    const app = await addSuspended({ backend: await world.workload({ name: 'shop' }) });
    const link = await until(() => makeLink(world, { name: app.name }, { gateway }).catch(() => {}));
    return { app, session: await signIn(gateway, link) };
  }

  test('a navigation gets the waking page, and then the app', async ({ expect }) => {
    const { app, session } = await visitSuspended();
    const navigate = () => session.send('/', { headers: NAVIGATION });
    expect(await navigate()).toMatchObject({
      status: 503,
      text: expect.stringMatching(/http-equiv="refresh".*The app is waking/s),
    });
    await app.start();
    await expect.poll(async () => (await navigate()).json?.name).toBe('shop');
  });

  test.each([
    ["a script's request", {}],
    [
      'a posted form',
      { method: 'POST', body: 'a=1', headers: { ...NAVIGATION, 'Sec-Fetch-Site': 'same-origin' } },
    ],
  ])('%s waits for the app', async (_name, request) => {
    const { app, session } = await visitSuspended();
    const answer = session.send('/', request);
    await app.start();
    expect((await answer).json).toMatchObject({ name: 'shop' });
  });

  test('a WebSocket handshake wakes nothing', async () => {
    const { app, session } = await visitSuspended();
    const { status, headers } = await session.send('/', {
      headers: { ...WEBSOCKET_HEADERS, Origin: session.origin },
    });
    expect([status, headers['sluice-state'], await app.isSuspended()]).toEqual([503, 'suspended', true]);
  });
});
