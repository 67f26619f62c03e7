import { beforeAll, expect, test } from 'vitest';
import { makeLink, previewSettings, previewTemplate, signIn } from '../../support/gateway/previews.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { openWebSocket } from '../../support/net/http.js';
import { until } from '../../support/processes.js';

const world = useFilesWorld({ previews: previewSettings(), recheckSeconds: 0.3 });
let app;
let session;

function calling(calls, name = 'app', previews = 'proxy, api') {
  const manifest = previewTemplate(previews, name);
  const { endpoints } = manifest.spec.dataPlane;
  endpoints.events = { ...endpoints.proxy, upstreamPath: '/events' };
  manifest.metadata.annotations['sluice.dev/preview-calls'] = calls;
  return manifest;
}

const open = async ({ name }, verb) => signIn(world.gateway, await makeLink(world, { name, verb }));
const answered = async (headers) =>
  (await session.send('/.sluice/verbs/api/x', { headers: { 'Answer-With': JSON.stringify(headers) } }))
    .headers;

beforeAll(async () => {
  await world.apply([
    calling('proxy=api, proxy = main/process, proxy=main/exec, proxy=portforward, proxy=status'),
  ]);
  app = await world.add();
  const { handle } = app.workload;
  app.workload.handle = (request, response) => {
    const headers = request.headers['answer-with'];
    return headers ? response.writeHead(200, JSON.parse(headers)).end() : handle(request, response);
  };
  session = await open(app, 'proxy');
});

test.each([
  ['/.sluice/verbs/api/a%20b?c', '/v1/a%20b?c'],
  ['/.sluice/verbs/api', '/v1'],
  ['/.sluice/components/main/process/x', '/status/x'],
])('%s reaches %s', async (path, reached) => {
  expect((await session.send(path)).json.url).toBe(reached);
});

test('the called verb is told its prefix, and gets no control token', async () => {
  const { headers } = (await session.send('/.sluice/verbs/api/x')).json;
  expect([headers['x-forwarded-prefix'], headers['x-sandbox-control-token']]).toEqual([
    '/.sluice/verbs/api',
    undefined,
  ]);
});

test.each([
  ['a verb that is not listed', '/.sluice/verbs/log', 404],
  ['exec, though it is listed', '/.sluice/components/main/exec', 404],
  ['a tunnel, though it is listed', '/.sluice/verbs/portforward', 404],
  ['the status, though it is listed', '/.sluice/verbs/status', 404],
  ['a name with an escape', '/.sluice/verbs/%61pi', 404],
  ['no verb', '/.sluice/verbs/', 404],
  ['a path out of the verb', '/.sluice/verbs/api/%2e%2e/secret', 400],
])('%s is refused', async (_what, path, status) => {
  expect((await session.send(path)).status).toBe(status);
});

test("the called verb's methods hold", async () => {
  expect((await session.send('/.sluice/verbs/api', { method: 'DELETE' })).status).toBe(405);
});

test("one preview's list does not serve another, even just after that call was allowed", async () => {
  const other = await open(app, 'api');
  const path = '/.sluice/components/main/process/x';
  expect([(await session.send(path)).status, (await other.send(path)).status]).toEqual([200, 404]);
});

test('by default no verb is served, and the refusal names the annotation', async () => {
  await world.apply([previewTemplate('proxy, api', 'plain')]);
  const plain = await open(await world.add({ template: 'plain' }), 'proxy');
  expect((await plain.send('/.sluice/verbs/api')).json).toMatchObject({
    code: 404,
    message: expect.stringContaining('sluice.dev/preview-calls'),
  });
});

test.each([
  ['the call', 'uncalled', '', 'proxy'],
  ['the preview', 'unpreviewed', 'proxy=events', 'api'],
])('taking %s off its list ends a socket', async (_what, template, calls, previews) => {
  await world.apply([calling('proxy=events', template)]);
  const { origin, cookie } = await open(await world.add({ template }), 'proxy');
  const headers = { Host: new URL(origin).host, Origin: origin, Cookie: cookie };
  const socket = await openWebSocket(world.gateway.url, '/.sluice/verbs/events', { headers });
  await world.apply([calling(calls, template, previews)]);
  await socket.closed;
});

test('the record names the called verb', async () => {
  const id = (await session.send('/.sluice/verbs/api', { method: 'POST' })).headers['x-request-id'];
  const record = await until(() => world.gateway.logs().find((record) => record.id === id));
  expect(record).toMatchObject({ user: 'owner', preview: 'session', verb: 'api' });
});

test.each([
  ['/v1/a', 'ORIGIN/.sluice/verbs/api/a'],
  ['/.sluice/verbs/api/a', '/.sluice/verbs/api/a'],
  ['ORIGIN/v1/page', 'ORIGIN/v1/page'],
])('the Location %s becomes %s', async (sent, expected) => {
  const { location } = await answered({ Location: sent.replace('ORIGIN', session.origin) });
  expect(location).toBe(expected.replace('ORIGIN', session.origin));
});

test.each([
  ['/v1/auth', '/.sluice/verbs/api/auth'],
  ['/', '/'],
])("a cookie's Path of %s becomes %s", async (sent, expected) => {
  expect((await answered({ 'Set-Cookie': `a=1; path=${sent}; HttpOnly` }))['set-cookie']).toEqual([
    `a=1; path=${expected}; HttpOnly`,
  ]);
});
