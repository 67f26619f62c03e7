import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { beforeAll, describe, expect, test } from 'vitest';
import { follow } from '../../net/http.js';
import { controlToken, secret } from '../manifests.js';
import { checksum } from '../workload.js';

export function serving(getWorld) {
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
