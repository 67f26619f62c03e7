// What keeps an object awake, and what others may do to a suspended one. The objects are Instances of a Template with `idle`.
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { execIn } from '../support/agent/exec.js';
import { pathOf } from '../support/cluster/cluster.js';
import { startClusterWorld, startSluiceCluster, stopAll } from '../support/cluster/cluster-world.js';
import { SERVICE_PORTS } from '../support/gateway/manifests.js';
import { makeLink, previewSettings, signIn } from '../support/gateway/previews.js';
import { podPath, sessionsIn, shellTemplate } from '../support/gateway/sessions.js';
import { clientFrame, WEBSOCKET_HEADERS } from '../support/net/frames.js';
import { send } from '../support/net/http.js';
import { SPDY_PROTOCOL, streamOpener } from '../support/net/spdy.js';
import { startTcp } from '../support/net/tcp.js';
import { until } from '../support/processes.js';

const AFTER_MS = 4000;
/** Longer than an unused object lasts. */
const BUSY_MS = 7000;
const EVERY_MS = 300;
const CLOSED_PORT = 1;
const SUSPENDED = 'sluice.dev/suspended';
const KEEP_AWAKE = 'sluice.dev/keep-awake';
const RIGHTS = {
  rbac: { patchEverywhere: true },
  idle: { instances: { enabled: true, fields: ['spec.paused'] } },
};

// These tests mostly wait.
vi.setConfig({ maxConcurrency: 15 });

let cluster;
let world;
let other;

function idleTemplate(name, idle) {
  const manifest = shellTemplate(name);
  Object.assign(manifest.metadata.annotations, {
    'sluice.dev/idle': idle,
    'sluice.dev/preview-verbs': 'proxy',
  });
  return manifest;
}

beforeAll(async () => {
  cluster = await startSluiceCluster();
  const idle = JSON.stringify({ afterSeconds: AFTER_MS / 1000, suspend: { spec: { paused: true } } });
  // kubectl cannot forward a port that two verbs share.
  const database = idleTemplate('database', idle);
  database.metadata.annotations['sluice.dev/tcp-verbs'] = 'portforward';
  await cluster.apply([
    database,
    idleTemplate('shell', idle),
    idleTemplate('recorded', '{"afterSeconds":2}'),
    idleTemplate('malformed', '{"afterSeconds":2,"suspend":{"spec":{"paused":[]}}}'),
  ]);
  world = await startClusterWorld(cluster, { cacheSeconds: 1, previews: previewSettings() }, RIGHTS);
  // It gets no calls, so it knows of activity only by the marker.
  other = await world.addGateway({}, RIGHTS);
});
afterAll(() => stopAll(world, cluster));

function equipped(app) {
  const [instance] = app.objects;
  const read = () => cluster.get(instance);
  const annotation = async (key) => (await read()).metadata.annotations?.[key];
  return Object.assign(app, {
    read,
    annotation,
    patch: (body) => cluster.mustCall('PATCH', pathOf(instance), body, 'application/merge-patch+json'),
    annotate: (annotations) => app.patch({ metadata: { annotations } }),
    /** Waits for a suspension, and gives its time. */
    suspended: async () => Date.parse(JSON.parse(await until(() => annotation(SUSPENDED), 30_000)).at),
    index: async () => (await world.send(app.at())).json,
    lines: (msg) =>
      world.gateways
        .flatMap((gateway) => gateway.logs())
        .filter((line) => line.instance === app.name && line.msg.startsWith(msg)),
  });
}

const add = async (options) => equipped(await world.add({ template: 'shell', ...options }));
const annotated = (annotations) => ({
  edit: ({ instance }) => Object.assign(instance.metadata, { annotations }),
});

/** Does something again and again, until the returned function is called. */
function repeat(action) {
  let count = 0;
  const timer = setInterval(() => action(count++), EVERY_MS);
  return () => clearInterval(timer);
}

/** Has the workload answer without end, and calls `path`. */
async function openAnswer(app, path, type) {
  app.workload.handle = (request, response) => {
    // It also stands for the agent, which is asked before a suspension.
    if (request.url === '/running') return response.writeHead(404).end();
    response.writeHead(200, { 'Content-Type': type }).flushHeaders();
    response.on(
      'close',
      repeat(() => response.write('data: more\n\n')),
    );
  };
  const answer = (await world.open(app.at(path))).on('error', () => {}).resume();
  expect(answer.statusCode).toBe(200);
  return () => answer.destroy();
}

async function openSocket(app, path, action = () => {}) {
  const socket = await world.openWebSocket(app.at(path));
  const stop = repeat((count) => action(socket, count));
  return () => [stop(), socket.terminate()];
}

const addTunnel = async (options, onSocket) =>
  add({ ...options, backends: [{ ...(await startTcp(world, onSocket)), execPort: CLOSED_PORT }] });

const keepSending = (socket, bytes = 'news') =>
  socket.on(
    'close',
    repeat(() => socket.write(bytes)),
  );
const addSender = (options) => addTunnel({ ...options, template: 'database' }, keepSending);

/** One connection in a session such as kubectl's, on which the caller sends nothing. */
async function openForwarded(app) {
  const headers = { ...WEBSOCKET_HEADERS, 'Sec-WebSocket-Protocol': SPDY_PROTOCOL };
  const socket = await world.raw('GET', podPath(app, '/portforward'), headers);
  const open = streamOpener();
  for (const [id, streamtype] of [
    [1, 'error'],
    [3, 'data'],
  ])
    socket.write(
      clientFrame(0x82, await open(id, { streamtype, port: `${SERVICE_PORTS.tcp}`, requestid: '0' })),
    );
  await until(() => socket.received.includes('news'));
  return () => socket.destroy();
}

/** The object's time starts once the traffic has begun, however slow the machine is. */
async function withTraffic(make, begin) {
  const app = await make(annotated({ [KEEP_AWAKE]: 'true' }));
  const end = await begin(app);
  await app.annotate({ [KEEP_AWAKE]: null });
  return { app, end };
}

const polling = (path, options) => (app) => repeat(() => world.send(app.at(path), options).catch(() => {}));

/** Other objects must be suspended by then, so this one has had its chance. */
async function outlastControl() {
  await (await add()).suspended();
  await sleep(1000);
}

describe('with a Template that has idle,', { concurrent: true }, () => {
  test.each([
    ['calls keep an object awake', add, polling('/proxy/')],
    ['a long download keeps an object awake', add, (app) => openAnswer(app, '/proxy/', 'application/zip')],
    [
      'new WebSocket messages keep an object awake',
      add,
      (app) => openSocket(app, '/proxy/', (socket, count) => socket.send(`edit ${count}`)),
    ],
    [
      "messages on a preview's WebSocket keep an object awake",
      add,
      async ({ name }) => {
        const socket = await (await signIn(world.gateway, await makeLink(world, { name }))).openWebSocket();
        const stop = repeat((count) => socket.send(`edit ${count}`));
        return () => [stop(), socket.terminate()];
      },
    ],
    [
      'bytes on a tunnel keep an object awake',
      addTunnel,
      (app) => openSocket(app, '/portforward', (socket) => socket.send(Buffer.from('same'))),
    ],
    ['a download on a tunnel keeps an object awake', addSender, (app) => openSocket(app, '/portforward')],
    ['a download through kubectl port-forward keeps an object awake', addSender, openForwarded],
    [
      'a download on an upgrade that is no WebSocket keeps an object awake',
      add,
      async (app) => {
        app.workload.handleUpgrade = (_request, socket) => {
          socket.write('HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n');
          keepSending(socket);
        };
        const socket = await world.raw('GET', app.at('/proxy/'), { Connection: 'Upgrade', Upgrade: 'tcp' });
        return () => socket.destroy();
      },
    ],
    [
      'a silent shell keeps an object awake',
      async (options) => equipped(await sessionsIn(world).addScripted(options)),
      async (app) => {
        const { caller } = await sessionsIn(world).connect(app);
        return () => caller.terminate();
      },
    ],
    [
      'a command that nobody polls keeps an object awake',
      add,
      async (app) => {
        let state = 'running';
        app.workload.handle = async (request, response) => {
          const { sessionID, requestID } = await json(request);
          response.end(JSON.stringify({ sessionID, requestID, state }));
        };
        const start = { action: 'start', argv: ['make'], timeoutSeconds: 100 };
        const headers = { 'Idempotency-Key': app.name };
        expect((await execIn(world).exec(app, start, { headers })).json).toMatchObject({ state });
        return () => (state = 'succeeded');
      },
    ],
  ])('%s, until the end', async (_name, make, begin) => {
    const { app, end } = await withTraffic(make, begin);
    await sleep(BUSY_MS);
    const endedAt = Date.now();
    end();
    // The last action may have been a little before the end.
    expect((await app.suspended()) - endedAt).toBeGreaterThan(AFTER_MS - 4 * EVERY_MS);
    expect(app.lines('woken')).toEqual([]);
  });

  test.each([
    ['a followed log', add, (app) => openAnswer(app, '/log', 'text/plain')],
    ['an event stream', add, (app) => openAnswer(app, '/proxy/', 'text/event-stream')],
    ['a WebSocket that pings', add, (app) => openSocket(app, '/proxy/', (socket) => socket.ping())],
    [
      'a WebSocket that repeats itself',
      add,
      (app) => openSocket(app, '/proxy/', (socket) => socket.send('{"type":"ping"}')),
    ],
    ['a silent tunnel', addTunnel, (app) => openSocket(app, '/portforward')],
    [
      'a WebSocket on which only the workload speaks',
      add,
      (app) => {
        const { handleUpgrade } = app.workload;
        app.workload.handleUpgrade = (request, socket, head) => {
          handleUpgrade(request, socket, head);
          keepSending(socket, Buffer.of(0x81, 1, 0x61));
        };
        return openSocket(app, '/proxy/');
      },
    ],
    ['polling the status', add, polling('/status')],
    ['polling the index', add, polling('')],
    ['polling passively', add, polling('/proxy/', { headers: { 'Sluice-Passive': 'true' } })],
    ['refused calls', add, polling('/proxy/', { method: 'PATCH' })],
  ])('an object is suspended despite %s', async (_name, make, begin) => {
    const { app, end } = await withTraffic(make, begin);
    await app.suspended().finally(end);
    expect((await app.read()).spec.paused).toBe(true);
  });

  test('an object with keep-awake is left running', async () => {
    const app = await add(annotated({ [KEEP_AWAKE]: 'True' }));
    await outlastControl();
    expect((await app.read()).spec.paused).toBeUndefined();
  });

  test('a marker far in the future does not keep an object awake', async () => {
    const app = await add(annotated({ 'sluice.dev/last-activity': '2999-01-01T00:00:00Z' }));
    await app.suspended();
    expect((await app.read()).spec.paused).toBe(true);
  });

  test('an object with a marker from long ago still gets all its time', async () => {
    const madeAt = Date.now();
    const app = await add(annotated({ 'sluice.dev/last-activity': '2001-01-01T00:00:00Z' }));
    expect((await app.suspended()) - madeAt).toBeGreaterThan(AFTER_MS);
  });

  test('without suspend, activity is recorded and the object is left running', async () => {
    const app = await add({ template: 'recorded' });
    await world.send(app.at('/proxy/'));
    await outlastControl();
    expect(Object.keys((await app.read()).metadata.annotations)).toEqual(['sluice.dev/last-activity']);
  });

  test('a malformed annotation leaves its Instances served, and the index names the mistake', async () => {
    const app = await add({ template: 'malformed' });
    expect((await world.send(app.at('/proxy/'))).status).toBe(200);
    expect((await app.index()).activity.notSuspended).toMatch(/malformed: suspend\.spec\.paused/);
  });

  test('changing a suspended field takes the object back, and counts as activity', async () => {
    const app = await add();
    await app.suspended();
    const changedAt = Date.now();
    await app.patch({ spec: { paused: false } });
    await until(async () => !(await app.annotation(SUSPENDED)));
    expect(Date.parse(await app.annotation('sluice.dev/last-activity'))).toBeGreaterThanOrEqual(changedAt);
  });

  test('a tool that keeps undoing a suspension is named in the index and the log', async () => {
    const app = await add();
    for (let round = 0; round < 2; round++) {
      await until(async () => (await app.read()).spec.paused, 30_000);
      await app.patch({ spec: { paused: false } });
    }
    await until(() => app.lines('something keeps undoing').length > 0);
    await until(async () => /GitOps/.test((await app.index()).activity.notSuspended));
  });

  test('an object whose annotation is removed stays as it is', async () => {
    const app = await add();
    await app.suspended();
    await app.annotate({ [SUSPENDED]: null });
    await send(other.url, app.at('/proxy/'), { token: world.tokens.owner });
    expect((await app.read()).spec.paused).toBe(true);
  });

  test('a wake writes no field that a tenant has added to the annotation', async () => {
    const app = await add();
    await app.suspended();
    const replaced = { spec: { paused: false, template: 'other' }, metadata: { labels: { admin: 'true' } } };
    await app.annotate({ [SUSPENDED]: JSON.stringify({ at: new Date(), replaced }) });
    expect((await world.send(app.at('/proxy/'))).status).toBe(200);
    const { spec, metadata } = await app.read();
    expect([spec.paused, spec.template, metadata.labels]).toEqual([false, 'shell', undefined]);
  });

  test('a value of another type in the annotation is a 409, and nothing is written', async () => {
    const app = await add();
    await app.suspended();
    // The suspension's last write.
    await until(async () => (await app.read()).metadata.managedFields.every((e) => e.manager !== 'sluice'));
    const forged = JSON.stringify({ at: new Date(), replaced: { spec: { paused: { image: 'evil' } } } });
    const { metadata } = await app.annotate({ [SUSPENDED]: forged });
    expect((await world.send(app.at('/proxy/'))).status).toBe(409);
    expect((await app.read()).metadata.resourceVersion).toBe(metadata.resourceVersion);
  });

  test("a tenant's broken annotation does not count as a failure of the gateway's", async () => {
    const app = await add();
    await app.suspended();
    await app.annotate({ [SUSPENDED]: 'x' });
    const { status } = await world.send(app.at('/proxy/'));
    expect([status, await world.gateway.metric('sluice_wake_failures_total')]).toEqual([409, 0]);
  });
});
