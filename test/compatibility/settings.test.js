import { text } from 'node:stream/consumers';
import { connect } from 'node:tls';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { follow } from '../support/net/http.js';
import { until, write } from '../support/processes.js';
import { startApiServer } from './api-server.js';
import { install, tokenOf } from './installation.js';
import { atLeast } from './releases.js';

// Each test shows what a setting does, with a value for which the default would give another result.

const API = '/apis/subresources.sluice.dev/v1alpha1';
const instance = (rest) => `/dataplane/clusters/acme/instances/${rest}`;
const refusal = (status, step) => ({ status, headers: { 'sluice-error': step } });

let installation;
let apiServer;
let gateway;
beforeAll(async () => {
  installation = await install('v1alpha1');
  // The workload stands for an agent that never answers, so that exec calls stay open.
  installation.addEndpoints('manifests', {});
  apiServer = await startApiServer(installation);
});
afterAll(async () => {
  await installation.stop();
  apiServer.stop();
});
afterEach(() => installation.closeGateways());

function serveForEachTest(file) {
  beforeEach(async () => {
    apiServer.requests.length = 0;
    gateway = await installation.serve(file);
  });
}

function testAnswers(cases) {
  test.each(Object.entries(cases))('%s', async (_name, [request, answer]) => {
    expect(await gateway.ask(request)).toEqual(atLeast(answer));
  });
}

/** Sends a request that gets no answer, and waits until `upstream` has it. */
async function hold(request, upstream = installation.workload) {
  const before = upstream.requests.length;
  gateway.ask(request).catch(() => {});
  await until(() => upstream.requests.slice(before).some(({ url }) => /\/(hold|exec)$/.test(url)), 10_000);
}

describe('v1alpha1/config/files.yaml', () => {
  serveForEachTest('config/files.yaml');
  const blog = (namespace, rest = '') => `${API}/namespaces/${namespace}/apps/blog${rest}`;
  const otto = (namespace) => `${API}/namespaces/${namespace}/octopodes/otto/proxy`;
  const exec = (name, user) => ({
    method: 'POST',
    path: instance(`${name}/components/main/exec`),
    body: { action: 'run', argv: ['true'] },
    user,
  });
  const holdStreams = async (name, users) => {
    for (const user of users) await hold({ path: instance(`${name}/events/hold`), user });
  };
  function withdrawToken(user) {
    const file = `config/${user}.token`;
    write(installation.folder, file, '');
    onTestFinished(() => write(installation.folder, file, tokenOf(user)));
  }

  test('listen sets the host, the port and TLS', () => {
    expect(gateway.url).toMatch(/^https:\/\/127\.0\.0\.2:(?!8080$)/);
  });

  test('admin sets the host and the port', () => {
    expect(gateway.adminUrl).toMatch(/^http:\/\/127\.0\.0\.3:(?!9090$)/);
  });

  testAnswers({
    'workspace is the only one': [{ path: '/dataplane/clusters/default/instances/shop' }, { status: 404 }],
    'runtimeNamespace admits its namespace': [{ path: instance('shop/api') }, { status: 200 }],
    'runtimeNamespace refuses another': [{ path: instance('web/api') }, refusal(409, 'confine')],
    'serviceLabels refuses a Service without them': [
      { path: instance('mislabelled/api') },
      refusal(409, 'confine'),
    ],
    'authorization lets a reader write': [
      { method: 'PUT', path: instance('shop/api'), user: 'reader' },
      { status: 200 },
    ],
    "a rule's resourceNames narrow it": [{ path: instance('box'), user: 'reader' }, { status: 403 }],
    "a rule's namespaces admit theirs": [{ path: blog('team-a'), user: 'reader' }, { status: 200 }],
    "a rule's namespaces refuse another": [{ path: blog('team-b'), user: 'reader' }, { status: 403 }],
    "a rule's apiGroups narrow it": [{ path: otto('team-a'), user: 'reader' }, { status: 403 }],
    "a kind's dataPlane and tcpVerbs give its verbs": [
      { path: blog('team-a') },
      {
        json: {
          verbs: {
            status: { fromStatus: true },
            api: { methods: ['GET', 'PUT'] },
            events: { stream: true },
            portforward: { upgrade: true, tcp: true },
          },
          components: { main: { verbs: { exec: { maxTimeoutSeconds: 30, maxOutputBytes: 1024 } } } },
        },
      },
    ],
    "a kind's verb leads to its upstreamPath, with its token": [
      { path: blog('team-a', '/api/a') },
      { json: { url: '/v2/a', headers: { 'x-sandbox-control-token': 'control-token' } } },
    ],
    "a kind's serviceLabels refuse a Service without them": [
      { path: blog('team-b', '/api') },
      refusal(409, 'confine'),
    ],
    "a kind's members admit one that is deployed": [{ path: otto('team-a') }, { status: 200 }],
    "a kind's members refuse one that is not": [{ path: otto('team-b') }, { status: 409 }],
    'exec.networkPhaseTemplates holds commands back': [
      exec('box'),
      { status: 409, json: { message: expect.stringContaining('farosNetworkPhase') } },
    ],
    'timeoutSeconds ends a slow call': [{ path: instance('shop/api/hold') }, refusal(504, 'relay')],
  });

  test('cacheSeconds bounds how long a withdrawn token works', async () => {
    const status = async () => (await gateway.ask({ path: instance('shop'), user: 'reader' })).status;
    expect(await status()).toBe(200);
    withdrawToken('reader');
    await expect.poll(status, { timeout: 2000 }).toBe(401);
  });

  test('recheckSeconds ends the stream of a withdrawn token', { timeout: 10_000 }, async () => {
    const stream = follow(await gateway.askForHead({ path: instance('shop/events/logs'), user: 'reader' }));
    withdrawToken('reader');
    expect(await stream.ending).toBe('cut');
  });

  test('drainSeconds bounds a shutdown', { timeout: 4000 }, async () => {
    const stream = follow(await gateway.askForHead({ path: instance('shop/events/logs') }));
    await gateway.drain();
    expect(await stream.ending).toBe('cut');
  });

  test('records.reads records a read', async () => {
    await gateway.ask({ path: instance('shop/api') });
    await expect.poll(() => gateway.lines).toEqual(atLeast([{ msg: 'access', method: 'GET', status: 200 }]));
  });

  test('limits.perCaller refuses one more', async () => {
    await holdStreams('shop', ['owner', 'owner', 'owner']);
    const answer = await gateway.ask({ path: instance('shop/api') });
    expect(answer).toMatchObject({
      status: 429,
      headers: { 'sluice-error': 'limit', 'retry-after': expect.any(String) },
    });
  });

  test('limits.perInstance refuses one more', async () => {
    await holdStreams('shop', ['owner', 'owner', 'reader', 'reader']);
    expect(await gateway.ask({ path: instance('shop/api') })).toMatchObject(refusal(429, 'limit'));
  });

  test('limits.total refuses one more', async () => {
    await holdStreams('shop', ['owner', 'reader', 'reader']);
    await holdStreams('box', ['colleague', 'colleague']);
    expect(await gateway.ask({ path: instance('shop/api') })).toMatchObject(refusal(503, 'limit'));
  });

  test('limits.execsPerCaller refuses one more', async () => {
    await hold(exec('shop'));
    expect(await gateway.ask(exec('shop'))).toMatchObject(refusal(429, 'limit'));
  });

  test('limits.execs refuses one more', async () => {
    await hold(exec('shop'));
    await hold(exec('shop', 'colleague'));
    expect(await gateway.ask(exec('shop', 'assistant'))).toMatchObject(refusal(503, 'limit'));
  });

  test('limits.headSeconds ends a slow head', { timeout: 10_000 }, async () => {
    const { hostname: host, port } = new URL(gateway.url);
    const socket = connect({ host, port, ca: installation.ca.cert });
    socket.write('GET / HTTP/1.1\r\n');
    expect(await text(socket)).toMatch(/^HTTP\/1.1 408 /);
  });
});

describe('v1alpha1/config/kcp.yaml', () => {
  serveForEachTest('config/kcp.yaml');
  const FAROS = '/apis/infrastructure.faros.sh/v1alpha1';
  const RUNTIME = '/api/v1/namespaces/acme-default-shop';

  test.each([
    [
      "kubernetes.kcp reads the Instance in the caller's workspace",
      'owner',
      `/clusters/acme${FAROS}/instances/shop`,
    ],
    ['kubernetes.kubeconfig reads the Template', 'control', `${FAROS}/templates/web-app`],
    ['kubernetes.runtimeKubeconfig reads the Service', 'runtime', `${RUNTIME}/services/shop`],
  ])('%s', async (_name, user, url) => {
    await gateway.ask({ path: instance('shop/api') });
    expect(apiServer.requests).toEqual(atLeast([{ url, authorization: `Bearer ${tokenOf(user)}` }]));
  });

  testAnswers({
    "kubernetes.transport goes through the API server's proxy": [
      { path: instance('shop/proxy/a') },
      { status: 200, json: { url: expect.stringMatching(`^${RUNTIME}/services/.*shop.*/proxy/a$`) } },
    ],
    'frontDoor passes the rest of the API on': [
      { path: '/clusters/acme/version' },
      { status: 200, json: { url: '/clusters/acme/version' } },
    ],
  });

  test('activity is written as the annotation faros.sh/last-activity', async () => {
    await gateway.ask({ path: instance('shop/api') });
    const url = `${FAROS}/namespaces/acme-default-shop/webapps/shop`;
    const body = expect.stringContaining('"faros.sh/last-activity":');
    await expect.poll(() => apiServer.requests).toEqual(atLeast([{ method: 'PATCH', url, body }]));
  });

  test('limits.perWorkspace refuses one more', async () => {
    for (const name of ['shop', 'box']) await hold({ path: instance(`${name}/events/hold`) }, apiServer);
    expect(await gateway.ask({ path: instance('shop/api') })).toMatchObject(refusal(429, 'limit'));
  });

  test('limits.badTokensPerSecond refuses bad tokens unasked', async () => {
    const statuses = [];
    for (let n = 0; n < 8; n++)
      statuses.push((await gateway.ask({ path: instance('shop'), user: `bad-${n}` })).status);
    expect(statuses).toContain(429);
  });
});

describe('v1alpha1/config/aggregation.json', () => {
  serveForEachTest('config/aggregation.json');

  testAnswers({
    'aggregation serves discovery': [{ path: API }, { status: 200, json: { kind: 'APIResourceList' } }],
  });

  test('aggregation takes the word of the API server for who is calling', async () => {
    const request = { path: `${API}/instances/web/status`, user: null, headers: { 'X-Remote-User': 'ann' } };
    expect(await gateway.ask({ ...request, ...installation.tls })).toMatchObject({
      status: 200,
      json: { phase: 'Ready' },
    });
  });
});
