// The verbs of `pods` at their own addresses, and what ends their streams.

import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startCluster } from '../support/cluster/cluster.js';
import { stopAll } from '../support/cluster/cluster-world.js';
import {
  API,
  container,
  deployment,
  grantIn,
  NAMESPACE,
  pathOf,
  podsOf,
  prepareNamespace,
  readyPods,
  rulesFor,
  sleeper,
  startWorkloadsGateway,
  webContainer,
} from '../support/cluster/workloads.js';
import { NAVIGATION, previewSettings } from '../support/gateway/previews.js';
import { busyboxImage } from '../support/kubelet/images.js';
import { follow, open, openWebSocket, send } from '../support/net/http.js';
import { until } from '../support/processes.js';

const ECHO = 'exec nc -ll -p 7000 -e cat';
const NAMES = ['shop', 'leaving', 'debugged', 'rolling'];
let cluster;
let gateway;
let shop;

beforeAll(async () => {
  cluster = await startCluster(['alice', 'reader', 'carol', 'demoted', 'revoked'], {
    images: { busybox: busyboxImage() },
  });
  await prepareNamespace(cluster);
  const readsProxy = { apiGroups: ['apps'], resources: ['deployments', 'deployments/proxy'], verbs: ['get'] };
  await cluster.apply([
    deployment('shop', [webContainer('shop'), container('echo', ECHO)], { replicas: 2 }),
    ...NAMES.slice(1).map((name) => deployment(name, [webContainer(name)])),
    deployment('host', [sleeper('app', { image: 'none', ports: [{ containerPort: 22 }] })], {
      hostNetwork: true,
    }),
    deployment('pair', [webContainer('pair')], { replicas: 2 }),
    deployment('empty', [sleeper('app')], { replicas: 0 }),
    ...['alice', 'demoted', 'revoked'].flatMap((user) => grantIn(user, rulesFor())),
    ...grantIn('reader', [readsProxy]),
    ...grantIn('carol', rulesFor([])),
  ]);
  const settings = {
    cacheSeconds: 3,
    recheckSeconds: 0.5,
    authorization: 'instance',
    previews: previewSettings(),
  };
  gateway = await startWorkloadsGateway(cluster, settings);
  await Promise.all(NAMES.map((name) => readyPods(cluster, name, name === 'shop' ? 2 : 1)));
  const index = () => call('alice', 'shop').then(({ json }) => json);
  shop = await until(async () => (await index()).pods.every(({ ready }) => ready) && index());
});
afterAll(() => stopAll(gateway, cluster));

const call = (user, path, options) => gateway.call(user, `deployments/${path}`, options);
const exec = (body, path = 'shop/exec') =>
  call('alice', path, { method: 'POST', body: { action: 'run', ...body } });
const replica = (id) => ({ headers: { 'Sluice-Replica': id } });

async function openSocket(user, path, protocols) {
  const socket = await openWebSocket(
    gateway.url,
    pathOf(`deployments/${path}`),
    gateway.optionsOf(user, { protocols }),
  );
  onTestFinished(() => socket.terminate());
  return socket;
}

describe('the index', () => {
  test('lists the Pods, with the oldest as the default', async () => {
    const names = (await podsOf(cluster, 'shop')).map(({ metadata }) => metadata.name);
    expect(shop.pods.map(({ name }) => name).sort()).toEqual(names.sort());
    expect(shop.pods.map((pod) => [pod.replica, pod.default])).toEqual([
      [shop.replicas[0], true],
      [shop.replicas[1], undefined],
    ]);
  });

  test('checks each verb for its caller', async () => {
    const { verbs } = (await call('reader', 'shop?check=true')).json;
    expect([verbs.log.check.allowed, verbs.proxy.check.reachable]).toEqual([false, true]);
  });
});

describe('with "authorization: instance", get on the object', () => {
  test.each([
    ['log', 'GET', 'get deployments/log'],
    ['proxy/', 'GET', 'get deployments/proxy'],
    ['proxy/', 'POST', 'create deployments/proxy'],
    ['exec', 'POST', 'create deployments/exec'],
  ])('does not open %s for %s', async (verb, method, right) => {
    const { status, json } = await call('carol', `shop/${verb}`, { method });
    expect([status, json.message]).toEqual([403, expect.stringContaining(`cannot ${right}`)]);
  });

  test('does not open portforward', async () => {
    await expect(openSocket('carol', 'shop/portforward')).rejects.toThrow(
      'cannot create deployments/portforward',
    );
  });
});

describe('proxy', () => {
  test('reaches the port named http, of the oldest Pod', async () => {
    expect((await call('reader', 'shop/proxy/')).text).toBe(`${shop.pods[0].name}\n`);
  });

  test.each(['replica', 'name'])('reaches another Pod by its %s', async (key) => {
    expect((await call('reader', 'shop/proxy/', replica(shop.pods[1][key]))).text).toBe(
      `${shop.pods[1].name}\n`,
    );
  });

  test("does not reach another object's Pod by its name", async () => {
    const [{ metadata }] = await podsOf(cluster, 'debugged');
    expect((await call('alice', 'shop/proxy/', replica(metadata.name))).status).toBe(404);
  });

  test('needs create for an upgrade', async () => {
    await expect(openSocket('reader', 'shop/proxy/')).rejects.toThrow('cannot create deployments/proxy');
  });

  test('can be previewed', async () => {
    const body = { spec: { name: 'shop', resource: 'deployments' } };
    const links = `${API}/namespaces/${NAMESPACE}/previewlinks`;
    const { url, origin } = (
      await send(gateway.url, links, gateway.optionsOf('reader', { method: 'POST', body }))
    ).json.status;
    const visit = (path, more) =>
      send(gateway.url, path, {
        ca: cluster.ca.cert,
        checkServerIdentity() {},
        headers: { Host: new URL(origin).host, ...more },
      });
    const [Cookie] = (await visit(url.slice(origin.length), NAVIGATION)).headers['set-cookie'][0].split(';');
    expect((await visit('/', { Cookie })).text).toBe(`${shop.pods[0].name}\n`);
  });

  test('follows a Pod that is replaced', async () => {
    const [old] = await podsOf(cluster, 'rolling');
    await call('alice', 'rolling/proxy/');
    await cluster.remove({ apiVersion: 'v1', kind: 'Pod', ...old });
    const [{ metadata }] = await readyPods(cluster, 'rolling');
    await expect.poll(async () => (await call('alice', 'rolling/proxy/')).text).toBe(`${metadata.name}\n`);
  });

  test('says that an object has no Pod', async () => {
    expect((await call('alice', 'empty/proxy/')).json).toMatchObject({
      code: 503,
      message: '"empty" has no Pod',
    });
  });
});

test.each(['proxy/', 'portforward?ports=22', 'portforward?ports=10250'])(
  "%s is refused on the host's network",
  async (path) => {
    await expect(openSocket('alice', `host/${path}`)).rejects.toMatchObject({
      status: 409,
      text: expect.stringContaining('hostNetwork'),
    });
  },
);

describe('log', () => {
  test('says whose it is', async () => {
    const { text, headers } = await call('alice', 'shop/log');
    const [{ name, replica }] = shop.pods;
    expect([text, headers['sluice-replica'], headers['sluice-container']]).toEqual([
      `shop runs in ${name}\n`,
      replica,
      'app',
    ]);
  });

  test('lists the containers for one that is unknown', async () => {
    expect((await call('alice', 'shop/log?container=a%26b')).json.message).toMatch(
      /choose one of: app, echo$/,
    );
  });

  test('ends when its Pod leaves the object', async () => {
    const log = follow(
      await open(gateway.url, pathOf('deployments/leaving/log?follow=true'), gateway.optionsOf('alice')),
    );
    await until(() => log.text);
    const [{ metadata }] = await podsOf(cluster, 'leaving');
    // Its ReplicaSet then lets go of it.
    await cluster.kubectl(['label', 'pod', metadata.name, '-n', NAMESPACE, 'pod-template-hash-']);
    expect(await log.ending).toBe('cut');
  });
});

describe('a bounded command', () => {
  test('gives its output and its exit code', async () => {
    const { json } = await exec({ argv: ['sh', '-c', 'echo "$1"; echo err >&2; exit 4', '-', 'a;b&c=d e'] });
    expect(json).toMatchObject({ state: 'failed', exitCode: 4, stdout: 'a;b&c=d e\n', stderr: 'err\n' });
  });

  test('runs in the container that is named', async () => {
    const { json } = await exec({ argv: ['sh', '-c', 'echo "pod=$POD"'] }, 'shop/exec?container=echo');
    expect(json.stdout).toBe('pod=\n');
  });

  test('has its output cut at the bound, and still finishes', async () => {
    const { json } = await exec({ argv: ['sh', '-c', 'yes | head -c 1000000'] });
    expect([json.state, json.stdout.length, json.truncated]).toEqual(['succeeded', 262_144, true]);
  });

  test('says at its timeout that it may still be running', async () => {
    const { json } = await exec({ argv: ['sleep', '3'], timeoutSeconds: 1 });
    expect(json).toMatchObject({
      state: 'timed_out',
      message: expect.stringContaining('may still be running'),
    });
  });

  test('ends when its right is revoked', async () => {
    const running = call('revoked', 'shop/exec', {
      method: 'POST',
      body: { action: 'run', argv: ['sleep', '50'] },
    });
    await until(() => gateway.logs().some(({ event, user }) => event === 'start' && user === 'revoked'));
    await cluster.apply(grantIn('revoked', rulesFor([])));
    expect((await running).status).toBe(403);
  });

  test('is recorded, with its program and how it ended', async () => {
    const { json } = await exec({ argv: ['echo', 'a password'] });
    const records = () => gateway.logs().filter(({ session }) => session === json.sessionID);
    await expect.poll(records).toMatchObject([
      { event: 'start', user: 'alice', instance: 'shop', argv: ['echo'] },
      { event: 'finish', state: 'succeeded' },
    ]);
  });

  test.each([
    { action: 'start' },
    { action: 'poll' },
    { action: 'cancel' },
    { workdir: 'sub' },
    { sourceRevision: 1 },
  ])('with %j needs the agent', async (more) => {
    expect((await exec({ argv: ['true'], ...more })).json).toMatchObject({
      code: 400,
      message: expect.stringMatching(/needs? the agent/),
    });
  });
});

test('a shell ends when a privileged container joins its Pod', async () => {
  const shell = await openSocket('alice', 'debugged/exec?command=cat&stdin=true', ['v5.channel.k8s.io']);
  shell.send(Buffer.from('\0ping'));
  await until(() => shell.messages.join().includes('ping'));
  const [{ metadata }] = await podsOf(cluster, 'debugged');
  const spec = { ephemeralContainers: [sleeper('debugger', { securityContext: { privileged: true } })] };
  const path = `/api/v1/namespaces/${NAMESPACE}/pods/${metadata.name}/ephemeralcontainers`;
  await cluster.mustCall('PATCH', path, { spec }, 'application/strategic-merge-patch+json');
  await shell.closed;
  expect(shell.messages.join()).toContain('spec.ephemeralContainers[0].securityContext.privileged');
});

test("kubectl's forward to a Pod that is deleted ends, and its forward to the other goes on", async () => {
  const pods = await readyPods(cluster, 'pair', 2);
  const [gone, kept] = pods.map(({ metadata }) =>
    gateway.startKubectl('alice', ['port-forward', metadata.name, ':8080']),
  );
  onTestFinished(() => Promise.all([gone.stop(), kept.stop()]));
  const [, [, port]] = await Promise.all([gone, kept].map((each) => each.waitFor(/127\.0\.0\.1:(\d+)/)));
  await cluster.remove({ apiVersion: 'v1', kind: 'Pod', ...pods[0] });
  await gone.exited;
  expect((await send(`http://127.0.0.1:${port}`, '/')).text).toBe(`${pods[1].metadata.name}\n`);
});

describe('a tunnel to loopback', () => {
  test('carries bytes both ways, and ends after the caller has', async () => {
    const tunnel = await openSocket('alice', 'shop/portforward?ports=7000');
    const bytes = Buffer.from(Array.from({ length: 500_000 }, (_, index) => index % 251));
    tunnel.send(bytes);
    tunnel.send('eof');
    await tunnel.closed;
    expect(Buffer.concat(tunnel.messages.filter(Buffer.isBuffer)).equals(bytes)).toBe(true);
  });

  test('ends when the right to exec is revoked, even on a declared port', async () => {
    const tunnels = await Promise.all(
      [7000, 9100].map((port) => openSocket('demoted', `shop/portforward?ports=${port}`)),
    );
    await cluster.apply(grantIn('demoted', rulesFor(['portforward'])));
    for (const { closed } of tunnels) expect((await closed).reason).toContain('loopback needs exec');
  });
});
