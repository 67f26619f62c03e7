import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import {
  LINKS,
  makeLink,
  NAVIGATION,
  previewSettings,
  previewTemplate,
  signIn,
  visit,
} from '../../support/gateway/previews.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { send } from '../../support/net/http.js';
import { until, write } from '../../support/processes.js';

const all = (verbs, resources) => [{ resources, verbs }];
const rules = {
  owner: all(['*'], ['*']),
  viewer: all(['get'], ['instances']),
  stranger: [],
};
const world = useFilesWorld({ previews: previewSettings({ maxShareSeconds: 600 }) }, rules);
const post = (spec, user = 'owner') =>
  world.send(LINKS, { method: 'POST', body: { spec }, token: world.tokens[user] });
let name;
let several;

beforeAll(async () => {
  await world.apply([
    previewTemplate(),
    previewTemplate('proxy, api, main/process, portforward, status', 'several'),
  ]);
  ({ name } = await world.add());
  ({ name: several } = await world.add({ template: 'several' }));
});

test('a link is on an origin made of the name and a hash', async () => {
  const { url, origin } = await makeLink(world, { name });
  expect(origin).toMatch(new RegExp(`^https://${name}-[0-9a-f]{32}\\.previews\\.test$`));
  expect(new URL(url).origin).toBe(origin);
});

test('a long name with dots gives one label of 63 characters at most', async () => {
  const long = await world.add({
    edit: ({ instance }) => (instance.metadata.name = `xn--a.${'b'.repeat(80)}`),
  });
  const { origin } = await makeLink(world, { name: long.objects[0].metadata.name });
  expect(origin).toMatch(/^https:\/\/xn-a-b{24}-[0-9a-f]{32}\.previews\.test$/);
});

test('the index gives an origin to each listed HTTP verb, and to no other', async () => {
  const { verbs, components } = (await world.send(world.path(several))).json;
  const origins = Object.entries({ ...verbs, ...components.main.verbs }).filter(
    ([, verb]) => verb.previewOrigin,
  );
  expect(origins.map(([verb]) => verb)).toEqual(['proxy', 'api', 'process']);
  expect(new Set(origins.map(([, verb]) => verb.previewOrigin)).size).toBe(3);
  expect(verbs.api.previewOrigin).toBe((await makeLink(world, { name: several, verb: 'api' })).origin);
});

test('opening a link redirects to its path, with no Referer', async () => {
  const { opened, origin } = await signIn(world.gateway, await makeLink(world, { name, path: '/é?b=1#c' }));
  expect(opened.headers).toMatchObject({
    location: `${origin}/%C3%A9?b=1#c`,
    'referrer-policy': 'no-referrer',
  });
});

test("a portal's url picks the verb and the path", async () => {
  const { origin } = await makeLink(world, { name: several, component: 'main' });
  const { opened } = await signIn(
    world.gateway,
    await makeLink(world, { name: several, url: `${origin}/x?y` }),
  );
  expect(opened.headers.location).toBe(`${origin}/x?y`);
});

test.each([
  ['a path to another host', { path: '//example.com/' }],
  ['a path with a backslash', { path: '/\\example.com/' }],
  ['a path with a tab in it', { path: '/\t/example.com/' }],
  ["a path of the gateway's own", { path: '/.sluice/sign-out' }],
  ['a path that is too long', { path: `/${'a'.repeat(3000)}` }],
  ['a url on another origin', { url: 'https://other.previews.test/' }],
  ['a share that is too long', { shareSeconds: 601 }],
  ['a misspelt field', { shareSecond: 5 }],
])('%s is refused', async (_what, spec) => {
  expect((await post({ name, ...spec })).status).toBe(400);
});

test('with several verbs, the refusal lists them', async () => {
  expect((await post({ name: several })).json.message).toContain('proxy, api, main/process');
});

test('a verb that is not listed gets no link', async () => {
  expect((await post({ name, verb: 'api' })).json).toMatchObject({
    code: 404,
    message: expect.stringContaining('preview-verbs'),
  });
});

test('a caller who may not get the object gets no link', async () => {
  expect((await post({ name }, 'stranger')).status).toBe(403);
});

test('an identity too large for a cookie is refused with the cause', async () => {
  const tokenFile = write(world.folder, 'large.token', 'big-token');
  const users = [{ name: randomBytes(4000).toString('base64'), tokenFile, rules: rules.viewer }];
  const gateway = await world.addGateway({ files: { directory: join(world.folder, 'manifests'), users } });
  const { json } = await send(gateway.url, LINKS, {
    method: 'POST',
    token: 'big-token',
    body: { spec: { name } },
  });
  await gateway.stop();
  expect(json.message).toContain("too large for a browser's cookie");
});

test('a share link needs create on instances/share', async () => {
  expect((await post({ name, shareSeconds: 60 }, 'viewer')).json.message).toContain('create instances/share');
});

test("a share link's visitor is recorded as one", async () => {
  const session = await signIn(world.gateway, await makeLink(world, { name, shareSeconds: 60 }));
  const id = (await session.send('/', { method: 'POST' })).headers['x-request-id'];
  const line = await until(() => world.gateway.stdout.split('\n').find((line) => line.includes(id)));
  expect(JSON.parse(line)).toMatchObject({ user: 'owner', preview: 'share', instance: name, verb: 'proxy' });
});

test.each([
  ['cross-site', 'viewer', 200],
  ['same-site', 'viewer', 200],
  ['same-origin', 'viewer', 302],
  ['none', 'viewer', 200],
  ['cross-site', 'owner', 302],
])("over the owner's session, a %s visit with the %s's ticket gives %i", async (site, user, status) => {
  const { cookie } = await signIn(world.gateway, await makeLink(world, { name }));
  const { url } = await makeLink(world, { name }, { token: world.tokens[user] });
  const answer = await visit(world.gateway, url, {
    headers: { ...NAVIGATION, 'Sec-Fetch-Site': site, Cookie: cookie },
  });
  expect([answer.status, 'set-cookie' in answer.headers]).toEqual([status, status === 302]);
});
