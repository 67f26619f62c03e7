import { afterAll, beforeAll, expect, test } from 'vitest';
import { startClusterWorld, startSluiceCluster, stopAll } from '../support/cluster/cluster-world.js';
import { binding, grant } from '../support/cluster/rbac.js';
import { startGateway } from '../support/gateway/gateway.js';
import { GROUP, RULES } from '../support/gateway/manifests.js';
import {
  makeLink,
  NAVIGATION,
  previewSettings,
  previewTemplate,
  signIn,
  visit,
} from '../support/gateway/previews.js';
import { until } from '../support/processes.js';

const previews = previewSettings({ maxShareSeconds: 600 });
let cluster;
let world;
let app;

const linkOf = (user, spec) => makeLink(world, { name: app.name, ...spec }, { token: cluster.tokens[user] });
/** The API server takes a moment to heed a new binding. */
const signInAs = async (user, spec) =>
  signIn(world.gateway, await until(() => linkOf(user, spec).catch(() => {})));

beforeAll(async () => {
  cluster = await startSluiceCluster(['member', 'sharer']);
  await cluster.apply([previewTemplate()]);
  world = await startClusterWorld(cluster, { cacheSeconds: 0.3, recheckSeconds: 0.5, previews });
  app = await world.add();
});
afterAll(() => stopAll(world, cluster));

test("with the chart's rights, a link leads to the app", async () => {
  expect((await (await signInAs('reader')).send('/page')).json).toMatchObject({
    name: app.name,
    url: '/page',
  });
});

test('a reader may not write through a preview', async () => {
  const { json } = await (await signInAs('reader')).send('/', { method: 'POST' });
  expect(json.message).toContain('user "reader" cannot create instances/proxy');
});

test("losing a group's right ends its member's requests and socket", async () => {
  const granted = binding('tenants', 'owner', { subjectKind: 'Group' });
  await cluster.apply([granted]);
  const session = await signInAs('member');
  const socket = await session.openWebSocket();
  await cluster.remove(granted);
  await socket.closed;
  await expect.poll(async () => (await session.send()).status).toBe(403);
});

test('a deleted ServiceAccount loses its session', async () => {
  await cluster.kubectl(['create', 'serviceaccount', 'robot']);
  cluster.tokens.robot = (await cluster.kubectl(['create', 'token', 'robot'])).trim();
  await cluster.apply([binding('system:serviceaccounts:default', 'owner', { subjectKind: 'Group' })]);
  const session = await signInAs('robot');
  expect((await session.send()).status).toBe(200);
  await cluster.kubectl(['delete', 'serviceaccount', 'robot']);
  await expect.poll(async () => (await session.send()).status).toBe(401);
});

test('a share link works only while its maker may share', async () => {
  const sharing = grant('sharer', [
    { apiGroups: [GROUP], resources: ['instances/share'], verbs: ['create'] },
  ]);
  await cluster.apply([...sharing, ...grant('sharer', RULES.reader, { name: 'sharer-reads' })]);
  const session = await signInAs('sharer', { shareSeconds: 600 });
  expect((await session.send()).status).toBe(200);
  await cluster.remove(sharing[1]);
  await expect.poll(async () => (await session.send()).status).toBe(403);
});

test('a visitor is not told the name of a maker who has lost the right', async () => {
  const granted = binding('tenants', 'owner', { subjectKind: 'Group' });
  await cluster.apply([granted]);
  const session = await signInAs('member', { shareSeconds: 600 });
  await cluster.remove(granted);
  await expect
    .poll(async () => (await session.send()).json.message)
    .toBe('this share link no longer works, or does not allow that');
});

test('a link and a cookie from before the object was re-created are refused', async () => {
  const { name, objects } = await world.add();
  const link = await makeLink(world, { name });
  const session = await signIn(world.gateway, await makeLink(world, { name }));
  await cluster.remove(objects[0]);
  await world.apply(objects);
  await expect.poll(async () => (await session.send()).status).toBe(401);
  expect((await visit(world.gateway, link.url, { headers: NAVIGATION })).status).toBe(401);
});

test('a link made just after a new epoch works, though the old object is still cached', async () => {
  const gateway = await world.addGateway({ cacheSeconds: 600 });
  const { name } = await world.add();
  const status = async (link) => (await (await signIn(gateway, link)).send()).status;
  expect(await status(await until(() => makeLink(world, { name }, { gateway }).catch(() => {})))).toBe(200);

  await cluster.kubectl(['annotate', 'instance', name, 'sluice.dev/preview-epoch=2']);
  const link = await makeLink(world, { name }, { gateway });
  // This gateway has never read the object, so it knows only the new epoch.
  const { opened, send } = await signIn(world.gateway, link);
  expect(opened.status).toBe(302);
  expect((await send('/', { at: gateway })).status).toBe(200);
});

test("through services/proxy, the app's Authorization is not sent to the API server", async () => {
  const gateway = await world.addGateway({ kubernetes: { transport: 'apiserver' } });
  const link = await until(() => makeLink(world, { name: app.name }, { gateway }).catch(() => {}));
  const session = await signIn(gateway, link);
  const { json } = await session.send('/', { headers: { Authorization: 'Bearer of-the-app' } });
  expect(json).toMatchObject({ name: app.name });
});

test('through services/proxy, the public Host is refused, with the setting that it needs', async () => {
  const gateway = await world.addGateway({ kubernetes: { transport: 'apiserver' } });
  const edit = ({ instance }) => (instance.metadata.annotations = { 'sluice.dev/preview-host': 'public' });
  const { name } = await world.add({ edit });
  await expect
    .poll(() => makeLink(world, { name }, { gateway }).catch(({ message }) => message))
    .toContain('kubernetes.transport: direct');
});

test('a sign-out that cannot be stored still takes the cookie from the browser', async () => {
  const reads = [{ apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs: ['get'] }];
  const [role] = grant('reads-leases', reads, { namespace: 'default' });
  const terms = { kind: 'Role', namespace: 'default', subjectKind: 'Group' };
  await cluster.apply([role, binding('system:serviceaccounts', 'reads-leases', terms)]);
  const at = await startGateway({ ...world.gateway.chart.settings, tokens: { namespace: 'default' } });
  world.gateways.push(at);
  const session = await signInAs('reader');
  await until(async () => (await session.send('/', { at })).status === 200);
  const { status, headers } = await session.send('/.sluice/sign-out', { method: 'POST', at });
  expect([status, headers['set-cookie']]).toEqual([503, [expect.stringContaining('Max-Age=0')]]);
});
