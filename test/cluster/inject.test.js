// What `sluice inject` prints, applied by the commands that it prints.
import { readFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { startCluster } from '../support/cluster/cluster.js';
import { busyboxImage, sluiceImage } from '../support/kubelet/images.js';
import { send } from '../support/net/http.js';
import { findProgram, run, runSluice, scratch, until, write } from '../support/processes.js';

const namespace = 'team-a';
const SERVE = 'echo ok > health; exec httpd -f -p 7070';

// Each test starts a dozen programs, and several tests run at once.
vi.setConfig({ testTimeout: 180_000 });

let cluster;

beforeAll(async () => {
  const images = { sluice: sluiceImage(), app: busyboxImage({ workdir: '/tmp' }) };
  cluster = await startCluster([], { images });
  await cluster.apply([{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } }]);
});
afterAll(() => cluster?.stop());

const kubectl = (...args) => cluster.kubectl(['-n', namespace, ...args]);
const get = async (name) => JSON.parse(await kubectl('get', name, '-o', 'json'));
const templateOf = async (name) => (await get(name)).spec.template;

async function create(kind, name, container, replicas = 0) {
  const labels = { app: name };
  const spec = {
    terminationGracePeriodSeconds: 1,
    containers: [{ name: 'app', image: 'app', ...container }],
  };
  const template = { metadata: { labels }, spec };
  const object = { apiVersion: 'apps/v1', kind, metadata: { name, namespace } };
  const input = JSON.stringify({
    ...object,
    spec: { replicas, selector: { matchLabels: labels }, template },
  });
  await cluster.kubectl(['apply', '-f', '-'], { input });
  return `${kind}/${name}`;
}

async function follow(printed) {
  const cwd = scratch();
  write(cwd, 'FILE', printed);
  const PATH = [dirname(findProgram('kubectl')), process.env.PATH].join(delimiter);
  const env = { PATH, HOME: cwd, KUBECONFIG: cluster.kubeconfig({ token: cluster.tokens.admin }) };
  const commands = printed.match(/(?<=^# +)kubectl .*/gm).join('\n');
  expect(await run('sh', ['-ec', commands], { cwd, env })).toMatchObject({ code: 0, stderr: '' });
}

async function inject(name, ...args) {
  const result = await runSluice(['inject', '-', ...args], { input: JSON.stringify(await get(name)) });
  expect(result).toMatchObject({ code: 0 });
  await follow(result.stdout);
}

const companionsOf = (name) =>
  kubectl('get', 'service,secret', '-l', `sluice.dev/deployment=${name}`, '-o', 'name');

describe('an app on port 7070, with $$ in its command and no probe', () => {
  let pod;
  let token;
  const isReady = async () => (await cluster.mustCall('GET', pod.path)).status.containerStatuses?.[0].ready;
  const call = (port, path, options) =>
    send(`http://${pod.sandbox.ip}:${port}`, path, {
      headers: { 'X-Sandbox-Control-Token': token },
      ...options,
    });
  const setBroken = (content) =>
    call(7072, '/sync', {
      method: 'POST',
      body: { files: [{ path: 'broken', content }], restart: 'always' },
    });

  beforeAll(async () => {
    const name = await create('Deployment', 'shop', { ports: [{ containerPort: 7070 }] });
    await inject(
      name,
      '--image',
      'sluice',
      '--',
      'sh',
      '-c',
      `test -s broken && exit 1; echo pid $$; ${SERVE}`,
    );
    token = atob((await get('secret/shop-sluice')).data.token);
    await kubectl('scale', name, '--replicas=1');
    [pod] = await until(() => cluster.kubelet.podsIn(namespace).length && cluster.kubelet.podsIn(namespace));
    await until(isReady);
  });

  test('has an agent that answers as soon as the Pod is ready', async () => {
    expect((await call(7072, '/status')).json).toMatchObject({ running: true });
  });

  test('has its own port', () =>
    until(async () => (await call(7070, '/health').catch(() => {}))?.text === 'ok\n'));

  test('gets the $$', () => expect.poll(pod.containers.app.log).toMatch(/^pid \d+$/m));

  test('makes the Pod unready while it is down', async () => {
    await setBroken('yes');
    await until(async () => !(await isReady()));
  });

  test('is started again, with no call, and the Pod turns ready', async () => {
    await call(7072, '/sync', { method: 'POST', body: { files: [{ path: 'broken', content: '' }] } });
    await until(isReady);
  });
});

test.concurrent('an app whose next deploy puts its old command back still turns ready', async () => {
  const deploy = (replicas) => create('Deployment', 'redeployed', { command: ['sh', '-c', SERVE] }, replicas);
  await inject(await deploy(0), '--image', 'sluice');
  const name = await deploy(1);
  await until(async () => (await get(name)).status.readyReplicas === 1, 120_000);
  expect((await templateOf(name)).spec.containers).toMatchObject([
    { command: ['sh', '-c', SERVE], readinessProbe: {} },
  ]);
});

test.concurrent.each(['Deployment', 'StatefulSet'])(
  '--remove restores a %s, and keeps a later change',
  async (kind) => {
    const resources = {
      requests: { memory: '16Mi' },
      limits: { memory: '832Mi', 'ephemeral-storage': '50M' },
    };
    const name = await create(kind, `${kind.toLowerCase()}-removed`, { args: ['x'], resources });
    const expected = await templateOf(name);
    expected.spec.containers[0].image = 'app:2';
    await inject(name, '--image', 'sluice', '--', 'echo');
    await kubectl('set', 'image', name, 'app=app:2');
    await inject(name, '--image', 'sluice:2');
    await inject(name, '--remove');
    expect(await templateOf(name)).toEqual(expected);
  },
);

test.concurrent.each(['Deployment', 'StatefulSet'])(
  'the Service and the Secret go with their %s',
  async (kind) => {
    const own = `${kind.toLowerCase()}-deleted`;
    const name = await create(kind, own, { command: ['true'] });
    await inject(name, '--image', 'sluice');
    await kubectl('delete', name);
    await until(async () => (await companionsOf(own)) === '');
  },
);

describe.concurrent('a Deployment that version 0.1 injected', () => {
  async function injectedBefore(own) {
    const name = await create('Deployment', own, {
      command: ['sh', '-c'],
      args: ['x'],
      ports: [{ containerPort: 8080 }],
      resources: { limits: { memory: '32Mi' } },
    });
    const original = await templateOf(name);
    const printed = readFileSync(join(import.meta.dirname, 'injected-by-0.1.yaml'), 'utf8');
    await follow(printed.replace(/\bold\b/g, own));
    return { name, original };
  }

  test('is restored by --remove', async () => {
    const { name, original } = await injectedBefore('removed');
    await inject(name, '--remove');
    expect(await templateOf(name)).toEqual(original);
  });

  test('is restored by --remove after it was injected again', async () => {
    const { name, original } = await injectedBefore('both');
    await inject(name, '--image', 'sluice');
    await inject(name, '--remove');
    expect(await templateOf(name)).toEqual(original);
  });

  test('keeps its token when it is injected again, and now owns the Service and the Secret', async () => {
    const { name } = await injectedBefore('again');
    await inject(name, '--image', 'sluice');
    const owned = { metadata: { ownerReferences: [{ uid: (await get(name)).metadata.uid }] } };
    expect([await get('service/again-sluice'), await get('secret/again-sluice')]).toMatchObject([
      owned,
      { ...owned, data: { token: btoa('old-token') } },
    ]);
  });
});
