import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { RULES } from '../../support/gateway/manifests.js';
import { LINKS, makeLink, previewSettings, previewTemplate, signIn } from '../../support/gateway/previews.js';
import { makeToken, requestToken, revokeToken } from '../../support/gateway/tokens.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { follow } from '../../support/net/http.js';
import { until } from '../../support/processes.js';

const PODS = '/apis/subresources.sluice.dev/v1alpha1/podviews/instances/proxy/api/v1/namespaces/default/pods';
const previews = previewSettings();
// One secret for both, which is the worst case for telling them apart.
const tokens = { keyFiles: previews.keyFiles };
const world = useFilesWorld({ tokens, previews }, { ...RULES, owner: [{ resources: ['*'], verbs: ['*'] }] });
const seeded = { seed: 1, numRuns: 100 };
let shop;
let billing;
let forLog;

/** It does not wait for the end of a log. */
async function statusOf(path, { token }, options) {
  return (await world.open(path, { token, ...options })).destroy().statusCode;
}

beforeAll(async () => {
  await world.apply([previewTemplate()]);
  [shop, billing] = [await world.add(), await world.add()];
  forLog = await makeToken(world, { name: shop.name, verbs: ['log'] });
});

describe('a token for one instance and log', () => {
  test.each([['/log'], ['/components/main/log'], ['']])('reads "%s"', async (rest) => {
    expect(await statusOf(shop.at(rest), forLog)).toBe(200);
  });

  test('says what it is for when it cannot exec', async () => {
    const options = { token: forLog.token, method: 'POST', body: { argv: ['id'] } };
    expect((await world.send(shop.at('/components/main/exec'), options)).json).toMatchObject({
      code: 403,
      message: 'this Sluice token is only for log, and not for exec',
    });
  });

  test('says the same of another instance whether or not that exists', async () => {
    const messageAt = async (path) => (await world.send(path, { token: forLog.token })).json.message;
    const message = `this Sluice token is only for instances/${shop.name}`;
    expect([await messageAt(billing.at('')), await messageAt(world.path('none'))]).toEqual([
      message,
      message,
    ]);
  });

  test("does not get its maker's cached decision", async () => {
    await world.send(shop.at('/proxy/'));
    expect(await statusOf(shop.at('/proxy/'), forLog)).toBe(403);
  });

  test('is told by a check of the index which verbs it may call', async () => {
    const { verbs } = (await world.send(shop.at('?check=true'), { token: forLog.token })).json;
    expect([verbs.log.check.allowed, verbs.proxy.check.allowed]).toEqual([true, false]);
  });

  test('lists that one Pod', async () => {
    const { items } = (await world.send(PODS, { token: forLog.token })).json;
    expect(items.map(({ metadata }) => metadata.name)).toEqual([shop.name]);
  });

  test('watches that one Pod', async () => {
    const { text } = await world.send(`${PODS}?watch=true&timeoutSeconds=1`, { token: forLog.token });
    expect(text.match(/(?<="name":")app-\d+/g)).toEqual([shop.name]);
  });

  test.each([
    ['own', '', 200],
    ['own', '/log', 200],
    ['own', '/exec?command=id', 403],
    ['own', '/portforward', 403],
    ['other', '', 403],
    ['other', '/log', 403],
  ])('in the Pod view, at its %s Pod and "%s", gets %i', async (whose, rest, status) => {
    expect(await statusOf(`${PODS}/${(whose === 'own' ? shop : billing).name}${rest}`, forLog)).toBe(status);
  });

  test('cannot select another Pod by name', async () => {
    expect(await statusOf(`${PODS}?fieldSelector=metadata.name%3D${billing.name}`, forLog)).toBe(403);
  });

  test('is named with its maker in records', async () => {
    await statusOf(shop.at('/status'), forLog);
    await expect
      .poll(() => world.gateway.records().findLast(({ verb, status }) => verb === 'status' && status === 403))
      .toMatchObject({ user: 'owner', tokenId: forLog.id });
  });
});

describe('a token for an instance that is made again', () => {
  let app;
  let token;
  let watch;

  beforeAll(async () => {
    app = await world.add({ edit: ({ instance }) => (instance.metadata.uid = 'first') });
    token = await makeToken(world, { name: app.name });
    watch = follow(await world.open(`${PODS}?watch=true`, { token: token.token }));
    await until(() => watch.text.includes('"first"'));
    await world.remove(app.objects[0]);
    await world.apply([{ ...app.objects[0], metadata: { name: app.name, uid: 'second' } }]);
  });

  test('does not reach the new one', async () => {
    expect((await world.send(app.at('/proxy/'), { token: token.token })).json.message).toContain(
      'an earlier',
    );
  });

  test('does not list the new one', async () => {
    expect((await world.send(PODS, { token: token.token })).json.items).toEqual([]);
  });

  test('does not see the new one in a watch', async () => {
    await until(() => watch.text.includes('DELETED'));
    await world.apply([]);
    expect(watch.text).not.toContain('second');
  });
});

describe('a token for everything', () => {
  test('has no right that its maker lacks', async () => {
    const token = await makeToken(world, {}, { token: world.tokens.reader });
    const statusWith = (method) => statusOf(shop.at('/proxy/'), token, { method });
    expect([await statusWith('GET'), await statusWith('POST')]).toEqual([200, 403]);
  });

  test('cannot make a token', async () => {
    expect((await requestToken(world, {}, await makeToken(world))).status).toBe(403);
  });

  test('cannot revoke one', async () => {
    expect((await revokeToken(world, forLog.id, await makeToken(world))).status).toBe(403);
  });

  test('cannot make a link', async () => {
    const options = { method: 'POST', body: { spec: { name: shop.name } } };
    expect(await statusOf(LINKS, await makeToken(world), options)).toBe(403);
  });

  test('is not sent to a workload', async () => {
    const { token } = await makeToken(world);
    expect((await world.send(shop.at('/proxy/'), { token })).text).not.toContain('sluice_');
  });
});

describe('beside previews', () => {
  const newSession = async () => signIn(world.gateway, await makeLink(world, { name: shop.name }));

  test.each([[''], ['sluice_']])('a token less "%s" is no cookie', async (prefix) => {
    const { token } = await makeToken(world);
    const Cookie = `__Host-sluice-preview=${token.slice(prefix.length)}`;
    expect((await (await newSession()).send('/', { headers: { Cookie } })).status).toBe(401);
  });

  test('a cookie is no token', async () => {
    const token = `sluice_${(await newSession()).cookie.split('=')[1]}`;
    expect(await statusOf(shop.at('/proxy/'), { token })).toBe(401);
  });

  test('a ticket is no token', async () => {
    const token = `sluice_${(await makeLink(world, { name: shop.name })).url.split('=')[1]}`;
    expect(await statusOf(shop.at('/proxy/'), { token })).toBe(401);
  });

  test("a token is not passed on as the app's own Authorization", async () => {
    const { json } = await (await newSession()).send('/', await makeToken(world));
    expect(json.headers).not.toHaveProperty('authorization');
  });
});

test('no change to the text of a token leaves one that works', async () => {
  const { token } = await makeToken(world);
  const text = fc.stringMatching(/^[!-~]{0,3}$/);
  const property = fc.asyncProperty(fc.nat(token.length), fc.nat(3), text, async (at, cut, added) => {
    const changed = token.slice(0, at) + added + token.slice(at + cut);
    return (await statusOf(shop.at(''), { token: changed })) === (changed === token ? 200 : 401);
  });
  await fc.assert(property, seeded);
});

test('no bit of a token can be flipped', async () => {
  const bytes = Buffer.from(forLog.token.slice('sluice_'.length), 'base64url');
  const property = fc.asyncProperty(fc.nat(bytes.length * 8 - 1), async (bit) => {
    const changed = Buffer.from(bytes);
    changed[bit >> 3] ^= 1 << (bit & 7);
    return (await statusOf(shop.at(''), { token: `sluice_${changed.toString('base64url')}` })) === 401;
  });
  await fc.assert(property, seeded);
});

test('whatever its scope, a token calls exactly what that has', async () => {
  const paths = { log: '/components/main/log', proxy: '/proxy/', api: '/api/', status: '/status' };
  const app = fc.constantFrom(shop.name, billing.name);
  const verbs = fc.option(fc.subarray(Object.keys(paths), { minLength: 1 }), { nil: undefined });
  const scope = fc.oneof({ arbitrary: fc.record({ name: app, verbs }), weight: 5 }, fc.constant({}));
  const property = fc.asyncProperty(
    scope,
    app,
    fc.constantFrom(...Object.keys(paths)),
    async (spec, name, verb) => {
      const isInScope = (spec.name ?? name) === name && (spec.verbs ?? [verb]).includes(verb);
      const { status } = (await requestToken(world, spec)).json;
      return (await statusOf(world.path(name, paths[verb]), status)) === (isInScope ? 200 : 403);
    },
  );
  await fc.assert(property, seeded);
});
