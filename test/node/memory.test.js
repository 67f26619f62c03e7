// Downloads that nobody reads, against the chart's own memory limit. The kernel charges sockets' buffers to it too.
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import {
  container,
  deployment,
  grantIn,
  pathOf,
  prepareNamespace,
  readyPods,
  rulesFor,
  sleeper,
} from '../support/cluster/workloads.js';
import { open, send } from '../support/net/http.js';
import { installSmall } from '../support/node/operator.js';
import { useNodeCluster } from '../support/node/use-cluster.js';

const DOWNLOADS = 200;
const MIB = 1024 * 1024;

const server = (name) =>
  deployment(name, [
    container('app', 'cd /tmp; echo ok >health; truncate -s 100G large; exec httpd -f -p 8080', {
      ports: [{ containerPort: 8080 }],
      readinessProbe: { tcpSocket: { port: 8080 }, timeoutSeconds: 60 },
    }),
  ]);

/** Reads the node's cgroups from outside the gateway's, which it would add to. */
const observer = deployment(
  'observer',
  [sleeper('app', { volumeMounts: [{ name: 'cgroups', mountPath: '/cgroups', readOnly: true }] })],
  { volumes: [{ name: 'cgroups', hostPath: { path: '/sys/fs/cgroup' } }] },
);

const getCluster = useNodeCluster(['alice', 'bob']);

beforeAll(async () => {
  const cluster = getCluster();
  await prepareNamespace(cluster);
  await cluster.apply([
    server('files'),
    server('neighbour'),
    observer,
    ...grantIn('alice', rulesFor(['proxy'], ['files'])),
    ...grantIn('bob', rulesFor(['proxy'], ['neighbour'])),
  ]);
  await installSmall(cluster);
  for (const name of ['files', 'neighbour', 'observer']) await readyPods(cluster, name);
});

const gatewayPod = async () =>
  (await getCluster().mustCall('GET', '/api/v1/namespaces/sluice/pods')).items[0];

/** Of the gateway's Pod, in MiB. */
async function memory() {
  const folder = `/cgroups/kubepods/burstable/pod${(await gatewayPod()).metadata.uid}`;
  const script = `cd ${folder}; cat memory.max memory.peak; grep '^sock ' memory.stat`;
  const text = await getCluster().kubectl([
    'exec',
    '-n',
    'team-a',
    'deploy/observer',
    '--',
    'sh',
    '-c',
    script,
  ]);
  const [limit, peak, sock] = text.match(/\d+/g).map((bytes) => Math.round(bytes / MIB));
  return { limit, peak, sock };
}

const ROUTES = {
  'the aggregated API': async () => [getCluster().url, { ca: getCluster().ca.cert }],
  async "the gateway's own port"() {
    const { data } = await getCluster().mustCall('GET', '/api/v1/namespaces/sluice/secrets/sluice-tls');
    const url = `https://${(await gatewayPod()).status.podIP}:8443`;
    return [url, { ca: atob(data['ca.crt']), servername: 'sluice.sluice.svc' }];
  },
};

describe.each(Object.keys(ROUTES))(`with ${DOWNLOADS} unread downloads through %s`, (route) => {
  const downloads = [];
  let call;
  let used;

  beforeAll(async () => {
    const [url, options] = await ROUTES[route]();
    call = (how, user, path) =>
      how(url, pathOf(`deployments/${path}`), { ...options, token: getCluster().tokens[user] });
    const samples = [];
    // One at a time, since httpd's backlog is short.
    while (downloads.length < DOWNLOADS) {
      downloads.push((await call(open, 'alice', 'files/proxy/large')).on('error', () => {}));
      if (downloads.length % 40 === 0) samples.push(await memory());
    }
    // Until the sockets have taken all that they will.
    do {
      await sleep(15_000);
      samples.push(await memory());
    } while (samples.at(-1).sock > samples.at(-2).sock);
    used = { ...samples.at(-1), sock: samples.map(({ sock }) => sock).join(', ') };
    console.log(`${route}: memory.peak ${used.peak} MiB of ${used.limit}, and sock ${used.sock} MiB`);
  });
  afterAll(() => {
    for (const download of downloads) download.destroy();
  });

  test('each of them has begun', () => {
    expect(downloads.map(({ statusCode }) => statusCode)).toEqual(Array(DOWNLOADS).fill(200));
  });

  test("a neighbour's call is answered", { timeout: 30_000 }, async () => {
    expect((await call(send, 'bob', 'neighbour/proxy/health')).text).toBe('ok\n');
  });

  test('the gateway has not restarted', async () => {
    expect((await gatewayPod()).status.containerStatuses).toMatchObject([{ restartCount: 0, ready: true }]);
  });

  test('the gateway has stayed well under its limit', () => {
    expect(used.peak).toBeLessThan(used.limit * 0.75);
  });
});
