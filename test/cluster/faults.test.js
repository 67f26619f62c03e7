import { randomUUID } from 'node:crypto';
import { Agent } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  runtimeObject,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { grant } from '../support/cluster/rbac.js';
import { RULES } from '../support/gateway/manifests.js';
import { expectRefusal } from '../support/gateway/refusals.js';
import { BAD_TOKEN } from '../support/gateway/world.js';
import { send } from '../support/net/http.js';
import { addStreamingApp, openStreams } from '../support/net/streams.js';
import { findProgram, freePort, scratch, start, until, write } from '../support/processes.js';

// How soon these things happen is tested in test/decision, on a clock that the test moves.
const [RECHECK_MS, CACHE_MS] = [2000, 2000];

let cluster;
let world;
beforeAll(async () => {
  cluster = await startSluiceCluster(['temp']);
  world = await startClusterWorld(cluster, {
    recheckSeconds: RECHECK_MS / 1000,
    cacheSeconds: CACHE_MS / 1000,
  });
});
afterAll(() => stopAll(world, cluster));

describe.each([
  ['removing a binding', (_app, binding) => cluster.remove(binding), /forbidden|cannot/],
  ['deleting the Instance', (app) => cluster.remove(app.objects[0]), /not found/],
])('%s', (_name, revoke, reason) => {
  let app;
  let endings;
  beforeAll(async () => {
    const [role, binding] = grant('temp', RULES.owner);
    await cluster.apply([role, binding]);
    app = await addStreamingApp(world);
    const token = cluster.tokens.temp;
    await until(async () => (await world.send(app.at('/api'), { token })).status === 200);
    const streams = await openStreams(world, app, { token });
    await sleep(RECHECK_MS);
    await until(streams.probe('allowed'), 10_000);

    await revoke(app, binding);
    endings = await streams.ended;
  });

  test('ends a log follow, a WebSocket and a tunnel', () => {
    expect(endings).toMatchObject([
      'cut',
      { code: 1006 },
      { code: 1008, reason: expect.stringMatching(reason) },
    ]);
  });

  test('records each as cut, under its caller’s name', async () => {
    const cuts = () =>
      world.gateway.logs().filter(({ instance, outcome }) => instance === app.name && outcome === 'cut');
    await expect.poll(cuts).toMatchObject(Array(3).fill({ user: 'temp' }));
  });
});

describe('with the API server frozen', () => {
  const thaw = () => cluster.apiServer.child.kill('SIGCONT');
  let app;
  let streams;
  beforeAll(async () => {
    app = await addStreamingApp(world);
    streams = await openStreams(world, app);
    cluster.apiServer.child.kill('SIGSTOP');
    await sleep(CACHE_MS);
  });
  afterAll(() => {
    thaw();
    streams.close();
  });

  test('new calls get a 503', async () => {
    // More than one caller's lane holds, so that some are queued.
    const paths = [
      app.at('/api'),
      ...Array.from({ length: 100 }, (_, index) => world.path(`other-${index}`)),
    ];
    const answers = await Promise.all(paths.map((path) => world.send(path)));
    expectRefusal(answers[0], 503, 'authorize', /unavailable/);
    expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([503]));
  });

  test('open streams go on', async () => {
    await expect.poll(streams.probe('during the outage')).toBe(true);
  });

  test('the gateway stays ready', async () => {
    expect((await send(world.gateway.adminUrl, '/readyz')).status).toBe(200);
  });

  describe('and then thawed', () => {
    beforeAll(() => void thaw());

    test('service returns by itself', async () => {
      await expect.poll(async () => (await world.send(app.at('/api'))).status).toBe(200);
    });

    test('the streams are still open', async () => {
      await expect.poll(streams.probe('after it')).toBe(true);
    });
  });
});

describe('an API server that is starting', () => {
  const statuses = new Set();
  let streams;
  beforeAll(async () => {
    streams = await openStreams(world, await addStreamingApp(world));
    await cluster.apiServer.stop('SIGKILL');
    let ready = false;
    const starting = cluster.startApiServer().then(() => (ready = true));
    // Each name is new, so each request asks the API server. The owner may get them all.
    for (let index = 0; !ready; index++)
      statuses.add((await sleep(20).then(() => world.send(world.path(`absent-${index}`)))).status);
    await starting;
  });
  afterAll(() => streams.close());

  test('denies no one', () => {
    expect([...statuses].filter((status) => status !== 404)).toEqual([503]);
  });

  test('ends no stream', async () => {
    await expect.poll(streams.probe('after the restart')).toBe(true);
  });
});

describe('under 2,000 bad tokens a second', () => {
  const [flood, known] = [[], []];
  const statuses = async (answers) => new Set((await Promise.all(answers)).map(({ status }) => status));
  let seconds;
  let calls;
  beforeAll(async () => {
    const app = await world.add();
    await world.send(app.at('/api'));
    const agent = new Agent({ keepAlive: true, maxSockets: 200 });
    const callsBefore = cluster.gatewayCalls().length;
    const startedAt = Date.now();
    while (flood.length < 12_000) {
      while (flood.length < (Date.now() - startedAt) * 2)
        flood.push(world.send(app.at('/api'), { agent, token: BAD_TOKEN + randomUUID() }));
      if (known.length < flood.length / 100)
        known.push(world.send(app.at('/api'), { method: known.length % 2 ? 'POST' : 'GET' }));
      await sleep(5);
    }
    await Promise.all([...known, ...flood]);
    seconds = (Date.now() - startedAt) / 1000;
    calls = cluster.gatewayCalls().length - callsBefore;
    agent.destroy();
  });

  test('a known caller sees no error', async () => {
    expect(await statuses(known)).toEqual(new Set([200]));
  });

  test('the bad tokens get 401 or 429', async () => {
    expect([...(await statuses(flood))].filter((status) => status !== 503).sort()).toEqual([401, 429]);
  });

  test('the API server sees a bounded rate', async ({ annotate }) => {
    await annotate(`${flood.length} bad tokens in ${seconds} s made ${calls} API calls`);
    expect(calls).toBeGreaterThan(100);
    expect(calls).toBeLessThan(150 + 55 * seconds);
  });
});

/** Starts nginx in front of `ports`. `route` changes which of them it uses. */
async function startNginx(ports) {
  const [folder, port] = [scratch(), await freePort()];
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (name) => `${name}_temp_path ${folder};`,
  );
  const configure = (ready) =>
    write(
      folder,
      'nginx.conf',
      `daemon off; user root; pid ${folder}/pid; events {}
      http {
        access_log off; ${temporary.join(' ')}
        upstream sluice { ${ready.map((each) => `server 127.0.0.1:${each};`).join(' ')} keepalive 16; }
        server {
          listen 127.0.0.1:${port};
          location / { proxy_pass http://sluice; proxy_next_upstream off; proxy_http_version 1.1; proxy_set_header Connection ""; }
        }
      }`,
    );
  const nginx = world.own(start(findProgram('nginx'), ['-e', 'stderr', '-c', configure(ports)]));
  // As an ingress controller does when readiness changes.
  const route = (ready) => configure(ready) && nginx.child.kill('SIGHUP');
  return { url: `http://127.0.0.1:${port}`, route };
}

describe.runIf(findProgram('nginx') || process.env.CI)('two replicas behind nginx, restarted in turn', () => {
  const statuses = [];
  const restarts = [];
  beforeAll(async () => {
    const apps = [await world.add(), await world.add()];
    const ports = [await freePort(), await freePort()];
    const startReplica = (index) => world.addGateway({ listen: { port: ports[index] }, drainSeconds: 5 });
    const replicas = [await startReplica(0), await startReplica(1)];
    const { url, route } = await startNginx(ports);
    const through = (app, method) => send(url, app.at('/api'), { token: cluster.tokens.owner, method });
    await until(() => through(apps[0]).catch(() => {}));

    const stopAt = Date.now() + 45_000;
    let loading = true;
    const load = Array.from({ length: 8 }, async (_, index) => {
      while (loading && Date.now() < stopAt)
        statuses.push((await through(apps[0], index % 2 ? 'POST' : 'GET')).status);
    });
    for (const index of [0, 1]) {
      await sleep(500);
      // The second of these is coalesced, so only the flush at shutdown can record it.
      const touch = () => send(replicas[index].url, apps[1].at('/api'), { token: cluster.tokens.owner });
      await touch();
      await sleep(200);
      const lastActivity = Date.now();
      await touch();

      const exited = replicas[index].stop('SIGTERM');
      await until(async () => (await send(replicas[index].adminUrl, '/readyz')).status === 503);
      route([ports[1 - index]]);
      const code = await exited;
      const { metadata } = await cluster.get(runtimeObject(apps[1].name, apps[1].namespace));
      restarts.push({ code, lastActivity, marker: metadata.annotations?.['faros.sh/last-activity'] });
      replicas[index] = await startReplica(index);
      route(ports);
    }
    loading = false;
    await Promise.all(load);
  });

  test('fail no request', () => {
    expect(statuses.length).toBeGreaterThan(200);
    expect(new Set(statuses)).toEqual(new Set([200]));
  });

  test('exit with 0', () => expect(restarts.map(({ code }) => code)).toEqual([0, 0]));

  test('lose no activity', () => {
    for (const { marker, lastActivity } of restarts)
      expect(Date.parse(marker) + 1000).toBeGreaterThanOrEqual(lastActivity);
  });
});
