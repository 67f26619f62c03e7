import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { follow } from '../net/http.js';
import { controlToken, secret, service, slice, template } from './manifests.js';
import { expectRefusal } from './refusals.js';
import { checksum } from './workload.js';

/** What must hold on every source and transport. `getWorld` gives the running world. */
export function sourceSuite(getWorld) {
  describe('serving', () => serving(getWorld));
  describe('refusing', () => refusing(getWorld));
  describe('confinement', () => confinement(getWorld));
  describe('an absent workload', () => absentWorkload(getWorld));
  describe('exec', () => execRights(getWorld));
}

function serving(getWorld) {
  let world;
  let shared;
  let starting;
  beforeAll(async () => {
    world = getWorld();
    shared = await world.add();
    starting = await world.add({ status: { runtimeNamespace: '', note: 'starting' } });
  });

  test('relays a request’s method, path, query and body', async () => {
    const body = randomBytes(300_000);
    const { json } = await world.send(shared.at('/api/items/?a=1&b=%20'), { method: 'POST', body });
    expect(json).toMatchObject({
      name: shared.name,
      method: 'POST',
      url: '/v1/items/?a=1&b=%20',
      checksum: checksum(body),
    });
  });

  test('sends the control token in place of the caller’s', async () => {
    const { headers } = (await world.send(shared.at('/api'), { method: 'POST', body: 'x' })).json;
    expect(headers['x-sandbox-control-token']).toBe(controlToken(shared.name));
    expect(headers.authorization).toBeUndefined();
  });

  const API = '/apis/subresources.sluice.dev/v1alpha1/instances';
  test.each([
    ['a data-plane address', (app) => app.at('/components/main/process?x=1')],
    ['an API address', (app) => `${API}/${app.name}/process?component=main&x=1`],
    [
      'an API address in a workspace',
      (app) => `/clusters/default${API}/${app.name}/process?x=1&component=main`,
    ],
  ])('serves a component at %s', async (_name, pathOf) => {
    expect((await world.send(pathOf(shared))).json.url).toBe('/status?x=1');
  });

  test('answers fromStatus with no runtime namespace', async () => {
    expect((await world.send(starting.at('/status'))).json.note).toBe('starting');
  });

  test('answers the index with no runtime namespace', async () => {
    const { json } = await world.send(starting.at());
    expect(json.verbs.log).toMatchObject({ methods: ['GET'], stream: true, upgrade: false });
    expect(json.components.main.verbs.sync.methods).toEqual(['POST']);
  });

  test('streams each chunk as it comes', async () => {
    const app = shared;
    const log = follow(await world.open(app.at('/log')));
    await expect.poll(() => log.text).toBe('first line\n');
    app.workload.log.write('second line\n');
    await expect.poll(() => log.text).toBe('first line\nsecond line\n');
    log.stop();
    await once(app.workload.log, 'close');
  });

  test('closes the workload’s side of a stream when the caller leaves', async () => {
    (await world.open(shared.at('/log'))).destroy();
    await expect.poll(() => shared.workload.log.destroyed).toBe(true);
  });

  describe('a WebSocket with its token in a subprotocol', () => {
    const connect = () => {
      const bearer = `base64url.bearer.authorization.k8s.io.${Buffer.from(world.tokens.owner).toString('base64url')}`;
      return world.openWebSocket(app.at('/proxy/ws'), { token: '', protocols: [bearer, 'chat'] });
    };
    let app;
    beforeAll(async () => {
      app = await world.add();
    });

    test('is spliced', async () => {
      const socket = await connect();
      socket.send('hello');
      await expect.poll(() => socket.messages).toEqual(['hello']);
      socket.terminate();
    });

    test('never shows the workload that token', async () => {
      (await connect()).terminate();
      const { headers } = app.workload.requests.at(-1);
      expect(headers['sec-websocket-protocol']).toBe('chat');
      expect(headers.authorization).toBeUndefined();
    });

    test('is closed at the workload when the caller leaves', async () => {
      (await connect()).terminate();
      await expect.poll(() => app.workload.sockets.size).toBe(0);
    });
  });

  describe('a redirect', () => {
    let app;
    beforeAll(async () => {
      app = await world.add();
      app.workload.handle = (_request, response) =>
        response.writeHead(302, { Location: '/v1/login?next=1' }).end();
    });

    test('is mapped back under the verb', async () => {
      const { status, headers } = await world.send(app.at('/api/a/b'));
      expect(status).toBe(302);
      expect(new URL(headers.location, `http://outer/prefix${app.at('/api/a/b')}`).href).toBe(
        `http://outer/prefix${app.at('/api/login?next=1')}`,
      );
    });

    test('is left alone when it leads out of the verb', async () => {
      expect((await world.send(app.at('/log'))).headers.location).toBe('/v1/login?next=1');
    });
  });

  test.each([401, 503])('passes on a workload’s own %i, once', async (status) => {
    const app = await world.add();
    app.workload.handle = (_request, response) => response.writeHead(status).end('mine');
    const answer = await world.send(app.at('/api'));
    expect([answer.status, answer.text, answer.headers['sluice-error']]).toEqual([status, 'mine', undefined]);
    expect(app.workload.requests).toHaveLength(1);
  });

  test('lets a caller with only get read', async () => {
    expect((await world.send(shared.at('/api'), { token: world.tokens.reader })).status).toBe(200);
  });

  test('picks up a rotated control token after the workload’s 401', async () => {
    const app = await world.add();
    await world.send(app.at('/api'));
    app.workload.handle = ({ headers }, response) =>
      response.writeHead(headers['x-sandbox-control-token'] === 'rotated' ? 200 : 401).end();
    await world.apply([secret(app.name, app.namespace, 'rotated')]);
    await expect.poll(async () => (await world.send(app.at('/api'))).status).toBe(200);
  });
}

function refusing(getWorld) {
  let world;
  let app;
  beforeAll(async () => {
    world = getWorld();
    await world.apply([template('bare', { dataPlane: undefined })]);
    app = await world.add();
  });
  // No refused request may reach the workload.
  afterEach(() => expect(app.workload.requests.splice(0)).toEqual([]));

  test.each([
    ['no token', () => ({ token: '' }), 401, 'authenticate', /bearer token/],
    ['an unknown token', () => ({ token: 'guess' }), 401, 'authorize', /token/],
    ['a caller with no rights', ({ nobody }) => ({ token: nobody }), 403, 'authorize', /"nobody" cannot get/],
    [
      'a write by a reader',
      ({ reader }) => ({ token: reader, method: 'POST', body: 'x' }),
      403,
      'authorize',
      /"reader" cannot create instances\/api/,
    ],
  ])('%s is refused', async (_name, optionsOf, ...refusal) => {
    expectRefusal(await world.send(app.at('/api'), optionsOf(world.tokens)), ...refusal);
  });

  test('a reader’s WebSocket is refused', async () => {
    await expect(world.openWebSocket(app.at('/proxy'), { token: world.tokens.reader })).rejects.toMatchObject(
      { status: 403 },
    );
  });

  test('an absent instance is a 404', async () => {
    expectRefusal(await world.send(world.path('absent', '/api')), 404, 'authorize', /"absent" not found/);
  });

  test.each([
    ['an unknown verb', '/nope', /api, log.*components: main/],
    ['a verb named like a property of every object', '/constructor', /no verb/],
    ['a verb of an unknown component', '/components/nope/log', /components: main/],
    ['the index of an unknown component', '/components/nope', /components: main/],
  ])('%s is a 404 that says what is on offer', async (_name, rest, cause) => {
    expectRefusal(await world.send(app.at(rest)), 404, 'contract', cause);
  });

  test.each([
    ['has no data plane', 'bare', /no data plane/],
    ['does not exist', 'gone', /"gone" does not exist/],
  ])('a Template that %s is a 404', async (_name, template, cause) => {
    const other = await world.add({ template });
    expectRefusal(await world.send(other.at('/log')), 404, 'contract', cause);
  });

  test('a method that the verb lacks is a 405 with Allow', async () => {
    const put = await world.send(app.at('/api'), { method: 'PUT' });
    expectRefusal(put, 405, 'method', /PUT/);
    expect(put.headers.allow).toBe('GET, POST');
  });

  test('an upgrade of a verb that takes none is a 400', async () => {
    await expect(world.openWebSocket(app.at('/api'))).rejects.toMatchObject({ status: 400 });
  });

  test.for(
    [
      '..',
      '%2e%2E/sync',
      'a/..%2fsync',
      'a%2F..%2F..',
      'a%5c..',
      'a\\..',
      '..;x/sync',
      '%252e%252e',
      '..#x',
    ].map((tail) => ({ tail })),
  )('the tail $tail cannot leave the verb’s path', async ({ tail }) => {
    expectRefusal(await world.send(app.at(`/api/${tail}`)), 400, 'parse', /segment/);
  });

  test.each([
    ['another workspace', '/dataplane/clusters/other/instances', /workspace/],
    ['another resource', '/dataplane/clusters/default/pods', /serves instances/],
    [
      'a namespace for an Instance',
      '/apis/subresources.sluice.dev/v1alpha1/namespaces/victim/instances',
      /takes no namespace/,
    ],
  ])('an address with %s is a 404', async (_name, collection, cause) => {
    expectRefusal(await world.send(`${collection}/${app.name}/api`), 404, 'parse', cause);
  });
}

const forgeries = {
  'another runtime namespace': [
    ({ instance }) => (instance.status.runtimeNamespace = 'victim'),
    'confine',
    /runtimeNamespace/,
  ],
  'a Service elsewhere': [
    ({ instance }) => (instance.status.serviceRef = { name: 'loot', namespace: 'victim' }),
    'confine',
    /serviceRef/,
  ],
  'a Secret elsewhere': [
    ({ instance }) => (instance.status.controlSecretRef = { name: 'loot', namespace: 'victim' }),
    'confine',
    /controlSecretRef/,
  ],
  'a path for a name': [
    ({ instance }) => (instance.status.serviceRef.name = '../../victim/services/loot'),
    'resolve',
    /serviceRef.name/,
  ],
  'no ref': [({ instance }) => delete instance.status.serviceRef, 'resolve', /status.serviceRef is not set/],
  'a missing Service': [
    ({ instance }) => (instance.status.serviceRef.name = 'loot'),
    'confine',
    /"loot" does not exist/,
    503,
  ],
  'a missing Secret': [
    ({ instance }) => (instance.status.controlSecretRef.name = 'loot'),
    'confine',
    /"loot" does not exist/,
    503,
  ],
  'a token that is still empty': [({ secret }) => (secret.data.token = ''), 'confine', /no text/, 503],
  'a missing port': [({ service }) => service.spec.ports.shift(), 'confine', /no TCP port "http"/],
  'an ExternalName': [
    ({ service }) => Object.assign(service.spec, { type: 'ExternalName', externalName: 'loot.victim.svc' }),
    'confine',
    /ExternalName/,
  ],
  'a Secret of another type': [({ secret }) => (secret.type = 'example.com/credential'), 'confine', /Opaque/],
  'a token with a line break': [
    ({ secret }) => (secret.data.token = btoa('a\r\nX-Evil: 1')),
    'confine',
    /one line/,
  ],
};

function confinement(getWorld) {
  test.each(Object.entries(forgeries))('refuses %s', async (_name, [edit, step, cause, code = 409]) => {
    const world = getWorld();
    const victim = await world.workload();
    await world.apply([
      service('loot', 'victim'),
      secret('loot', 'victim', 'loot'),
      slice('loot', 'victim', 'loot', victim),
    ]);
    const app = await world.add({ edit });
    expectRefusal(await world.send(app.at('/api')), code, step, cause);
    expect([...victim.requests, ...app.workload.requests]).toEqual([]);
  });
}

function absentWorkload(getWorld) {
  let world;
  let dead;
  beforeAll(async () => {
    world = getWorld();
    dead = await world.add();
    await dead.workload.stop();
  });

  test('no ready endpoint is a 503', async () => {
    const agentless = template('agentless');
    delete agentless.spec.dataPlane.endpoints.log;
    await world.apply([agentless]);
    const unready = await world.add({
      template: 'agentless',
      edit: ({ slice }) => (slice.endpoints[0].conditions = { ready: false }),
    });
    expectRefusal(await world.send(unready.at('/api')), 503, 'confine', /no ready endpoint/);
  });

  describe.each(['/api', '/log'])('a dead endpoint behind %s', (verb) => {
    test('is a 502 that does not name its address', async () => {
      const answer = await world.send(dead.at(verb));
      expectRefusal(answer, 502, 'relay', /workload/);
      expect(answer.text).not.toContain(world.host);
    });

    test.each(['application/yaml', 'application/vnd.kubernetes.protobuf'])(
      'gives the same answer to a caller who accepts %s',
      async (Accept) => {
        const { text } = await world.send(dead.at(verb));
        expect((await world.send(dead.at(verb), { headers: { Accept } })).text).toBe(text);
      },
    );
  });
}

function execRights(getWorld) {
  let world;
  let app;
  beforeAll(async () => {
    world = getWorld();
    app = await world.addAgent(['true']);
  });
  const exec = (token) =>
    world.send(app.at('/components/main/exec'), {
      token,
      method: 'POST',
      body: { action: 'run', argv: ['echo', 'hi'] },
    });

  test('runs a command', async () => {
    expect((await exec(world.tokens.owner)).json).toMatchObject({
      state: 'succeeded',
      exitCode: 0,
      stdout: 'hi\n',
    });
  });

  test('a caller with only get cannot exec', async () => {
    expectRefusal(await exec(world.tokens.reader), 403, 'authorize', /create instances\/exec/);
  });

  test('a caller with only get cannot open a tunnel', async () => {
    const tunnel = world.openWebSocket(app.at('/portforward'), { token: world.tokens.reader });
    await expect(tunnel).rejects.toMatchObject({
      status: 403,
      text: expect.stringContaining('instances/portforward'),
    });
  });
}
