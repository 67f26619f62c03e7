import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { expect, test } from 'vitest';
import { follow } from './http.js';
import { controlToken, secret, service, slice, template } from './manifests.js';
import { checksum } from './workload.js';

export function expectRefusal(answer, code, step, cause) {
  expect(answer.json).toMatchObject({
    kind: 'Status',
    status: 'Failure',
    code,
    message: expect.stringMatching(cause),
  });
  expect(answer.json.reason).toBeTruthy();
  expect(answer.status).toBe(code);
  expect(answer.headers['sluice-error']).toBe(step);
  expect(answer.headers['x-request-id']).toBeTruthy();
}

/** What must hold on every source and transport. `getWorld` gives the running world. */
export function sourceSuite(getWorld) {
  const check = (name, body) => test(name, () => body(getWorld()));

  check('relays a request with the control token and without the caller’s', async (world) => {
    const app = await world.add();
    const body = randomBytes(300_000);
    const { json } = await world.send(app.at('/api/items/?a=1&b=%20'), { method: 'POST', body });
    expect(json).toMatchObject({
      name: app.name,
      method: 'POST',
      url: '/v1/items/?a=1&b=%20',
      checksum: checksum(body),
    });
    expect(json.headers['x-sandbox-control-token']).toBe(controlToken(app.name));
    expect(json.headers.authorization).toBeUndefined();
  });

  check('serves a component in both address forms', async (world) => {
    const app = await world.add();
    const api = `/apis/subresources.sluice.dev/v1alpha1/instances/${app.name}`;
    for (const path of [
      app.at('/components/main/process?x=1'),
      `${api}/process?component=main&x=1`,
      `/clusters/default${api}/process?x=1&component=main`,
    ]) {
      expect((await world.send(path)).json.url).toBe('/status?x=1');
    }
  });

  check('answers fromStatus and the index with no runtime namespace', async (world) => {
    const app = await world.add({ status: { runtimeNamespace: '', note: 'starting' } });
    expect((await world.send(app.at('/status'))).json.note).toBe('starting');
    const { json } = await world.send(app.at());
    expect(json.verbs.log).toMatchObject({ methods: ['GET'], stream: true, upgrade: false });
    expect(json.components.main.verbs.sync.methods).toEqual(['POST']);
  });

  check(
    'streams each chunk as it comes, and closes the workload’s side when the caller leaves',
    async (world) => {
      const app = await world.add();
      const log = follow(await world.open(app.at('/log')));
      await expect.poll(() => log.text).toBe('first line\n');
      app.workload.log.write('second line\n');
      await expect.poll(() => log.text).toBe('first line\nsecond line\n');
      log.stop();
      await once(app.workload.log, 'close');
    },
  );

  check(
    'splices a WebSocket, with the token in a subprotocol that the workload never sees',
    async (world) => {
      const app = await world.add();
      const bearer = `base64url.bearer.authorization.k8s.io.${Buffer.from(world.tokens.owner).toString('base64url')}`;
      const socket = await world.openWebSocket(app.at('/proxy/ws'), {
        token: '',
        protocols: [bearer, 'chat'],
      });
      socket.send('hello');
      await expect.poll(() => socket.messages).toEqual(['hello']);
      const [{ headers }] = app.workload.requests;
      expect(headers['sec-websocket-protocol']).toBe('chat');
      expect(headers.authorization).toBeUndefined();
      socket.terminate();
      await expect.poll(() => app.workload.sockets.size).toBe(0);
    },
  );

  check('maps a redirect back under the verb', async (world) => {
    const app = await world.add();
    app.workload.handle = (_request, response) =>
      response.writeHead(302, { Location: '/v1/login?next=1' }).end();
    const { status, headers } = await world.send(app.at('/api/a/b'));
    expect(status).toBe(302);
    expect(new URL(headers.location, `http://outer/prefix${app.at('/api/a/b')}`).href).toBe(
      `http://outer/prefix${app.at('/api/login?next=1')}`,
    );
    expect((await world.send(app.at('/log'))).headers.location).toBe('/v1/login?next=1');
  });

  check('passes on a workload’s own 401 and 503, once', async (world) => {
    const app = await world.add();
    for (const status of [401, 503]) {
      app.workload.handle = (_request, response) => response.writeHead(status).end('mine');
      const answer = await world.send(app.at('/api'));
      expect([answer.status, answer.text, answer.headers['sluice-error']]).toEqual([
        status,
        'mine',
        undefined,
      ]);
    }
    expect(app.workload.requests).toHaveLength(2);
  });

  check('refuses by the caller’s own rights, and nothing reaches the workload', async (world) => {
    const app = await world.add();
    const { reader, nobody } = world.tokens;
    expectRefusal(await world.send(app.at('/api'), { token: '' }), 401, 'authenticate', /bearer token/);
    expectRefusal(await world.send(app.at('/api'), { token: 'guess' }), 401, 'authorize', /token/);
    expectRefusal(
      await world.send(app.at('/api'), { token: nobody }),
      403,
      'authorize',
      /"nobody" cannot get/,
    );
    expectRefusal(await world.send(world.path('absent', '/api')), 404, 'authorize', /"absent" not found/);
    const write = await world.send(app.at('/api'), { token: reader, method: 'POST', body: 'x' });
    expectRefusal(write, 403, 'authorize', /"reader" cannot create instances\/api/);
    await expect(world.openWebSocket(app.at('/proxy'), { token: reader })).rejects.toMatchObject({
      status: 403,
    });
    expect(app.workload.requests).toEqual([]);
    expect((await world.send(app.at('/api'), { token: reader })).status).toBe(200);
  });

  check('refuses what the contract does not offer, naming what it does', async (world) => {
    await world.apply([template('bare', { dataPlane: undefined })]);
    const [app, bare, orphan] = [
      await world.add(),
      await world.add({ template: 'bare' }),
      await world.add({ template: 'gone' }),
    ];
    expectRefusal(await world.send(app.at('/nope')), 404, 'contract', /api, log.*components: main/);
    expectRefusal(await world.send(app.at('/constructor')), 404, 'contract', /no verb/);
    expectRefusal(await world.send(app.at('/components/nope/log')), 404, 'contract', /components: main/);
    expectRefusal(await world.send(app.at('/components/nope')), 404, 'contract', /components: main/);
    expectRefusal(await world.send(bare.at('/log')), 404, 'contract', /no data plane/);
    expectRefusal(await world.send(orphan.at('/log')), 404, 'contract', /"gone" does not exist/);
    const put = await world.send(app.at('/api'), { method: 'PUT' });
    expectRefusal(put, 405, 'method', /PUT/);
    expect(put.headers.allow).toBe('GET, POST');
    await expect(world.openWebSocket(app.at('/api'))).rejects.toMatchObject({ status: 400 });
    expect(app.workload.requests).toEqual([]);
  });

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
    'no ref': [
      ({ instance }) => delete instance.status.serviceRef,
      'resolve',
      /status.serviceRef is not set/,
    ],
    'a missing Service': [
      ({ instance }) => (instance.status.serviceRef.name = 'loot'),
      'confine',
      /"loot" does not exist/,
    ],
    'a missing Secret': [
      ({ instance }) => (instance.status.controlSecretRef.name = 'loot'),
      'confine',
      /"loot" does not exist/,
    ],
    'a missing port': [({ service }) => service.spec.ports.shift(), 'confine', /no TCP port "http"/],
    'an ExternalName': [
      ({ service }) => Object.assign(service.spec, { type: 'ExternalName', externalName: 'loot.victim.svc' }),
      'confine',
      /ExternalName/,
    ],
    'a Secret of another type': [
      ({ secret }) => (secret.type = 'example.com/credential'),
      'confine',
      /Opaque/,
    ],
    'a token with a line break': [
      ({ secret }) => (secret.data.token = btoa('a\r\nX-Evil: 1')),
      'confine',
      /one line/,
    ],
  };
  for (const [name, [edit, step, cause]] of Object.entries(forgeries)) {
    check(`refuses ${name} with 409`, async (world) => {
      const victim = await world.workload();
      await world.apply([
        service('loot', 'victim'),
        secret('loot', 'victim', 'loot'),
        slice('loot', 'victim', 'loot', victim),
      ]);
      const app = await world.add({ edit });
      expectRefusal(await world.send(app.at('/api')), 409, step, cause);
      expect([...victim.requests, ...app.workload.requests]).toEqual([]);
    });
  }

  check(
    'answers 503 with no ready endpoint, and 502 for a dead one without naming its address',
    async (world) => {
      const unready = await world.add({
        edit: ({ slice }) => (slice.endpoints[0].conditions = { ready: false }),
      });
      expectRefusal(await world.send(unready.at('/api')), 503, 'confine', /no ready endpoint/);
      const dead = await world.add();
      await dead.workload.stop();
      for (const verb of ['/api', '/log']) {
        const answer = await world.send(dead.at(verb));
        for (const Accept of ['application/yaml', 'application/vnd.kubernetes.protobuf']) {
          expect((await world.send(dead.at(verb), { headers: { Accept } })).text).toBe(answer.text);
        }
        expectRefusal(answer, 502, 'relay', /workload/);
        expect(answer.text).not.toContain(world.host);
      }
    },
  );

  check('lets no spelling of ".." leave the verb’s path', async (world) => {
    const app = await world.add();
    for (const tail of [
      '..',
      '%2e%2E/sync',
      'a/..%2fsync',
      'a%2F..%2F..',
      'a%5c..',
      'a\\..',
      '..;x/sync',
      '%252e%252e',
      '..#x',
    ]) {
      expectRefusal(await world.send(app.at(`/api/${tail}`)), 400, 'parse', /segment/);
    }
    expect(app.workload.requests).toEqual([]);
  });

  check('serves only the configured workspace, and no namespace for an Instance', async (world) => {
    const { name } = await world.add();
    expectRefusal(
      await world.send(`/dataplane/clusters/other/instances/${name}/api`),
      404,
      'parse',
      /workspace/,
    );
    expectRefusal(
      await world.send(`/dataplane/clusters/default/pods/${name}/api`),
      404,
      'parse',
      /serves instances/,
    );
    const namespaced = `/apis/subresources.sluice.dev/v1alpha1/namespaces/victim/instances/${name}/api`;
    expectRefusal(await world.send(namespaced), 404, 'parse', /takes no namespace/);
  });

  check('runs a command, and lets a caller with only get neither exec nor open a tunnel', async (world) => {
    const app = await world.addAgent(['true']);
    const exec = (token) =>
      world.send(app.at('/components/main/exec'), {
        token,
        method: 'POST',
        body: { action: 'run', argv: ['echo', 'hi'] },
      });
    expect((await exec(world.tokens.owner)).json).toMatchObject({
      state: 'succeeded',
      exitCode: 0,
      stdout: 'hi\n',
    });
    expectRefusal(await exec(world.tokens.reader), 403, 'authorize', /create instances\/exec/);
    const tunnel = world.openWebSocket(app.at('/portforward'), { token: world.tokens.reader });
    await expect(tunnel).rejects.toMatchObject({
      status: 403,
      text: expect.stringContaining('instances/portforward'),
    });
  });

  check('picks up a rotated control token after the workload’s 401', async (world) => {
    const app = await world.add();
    await world.send(app.at('/api'));
    app.workload.handle = ({ headers }, response) =>
      response.writeHead(headers['x-sandbox-control-token'] === 'rotated' ? 200 : 401).end();
    await world.apply([secret(app.name, app.namespace, 'rotated')]);
    await expect.poll(async () => (await world.send(app.at('/api'))).status).toBe(200);
  });
}
