import { afterEach, beforeAll, expect, test } from 'vitest';
import { template } from '../manifests.js';
import { expectRefusal } from '../refusals.js';

export function refusing(getWorld) {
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
