import { readdirSync } from 'node:fs';
import { request } from 'node:http';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { startAgent } from '../../support/agent/agent.js';
import { temporaryIn, useFiles } from '../../support/agent/files.js';
import { filesTemplate } from '../../support/agent/sync.js';
import { controlToken, GROUP, template } from '../../support/gateway/manifests.js';
import { keyFile, LINKS, makeLink, previewSettings, signIn } from '../../support/gateway/previews.js';
import { until, write } from '../../support/processes.js';

const settings = {
  authorization: 'instance',
  recheckSeconds: 0.5,
  previews: previewSettings(),
  tokens: { keyFiles: [keyFile()] },
};
const { world, app, client, files, remote, addStandIn } = useFiles(settings);
const FILES = '/components/main/files';
const CLAIM = { 'Sluice-Files': 'read' };
beforeEach(() => void write(remote(), 'secret', 'SECRET'));

test.each([
  ['reader', 'GET', 'get'],
  ['reader', 'PUT', 'create'],
  ['fileReader', 'PUT', 'create'],
  ['fileReader', 'DELETE', 'create'],
  ['fileWriter', 'GET', 'get'],
])('%s may not %s, even where the instance alone authorizes other verbs', async (user, method, right) => {
  const { status, json } = await world.send(app.at(`${FILES}/secret`), { method, token: world.tokens[user] });
  expect([status, json.message]).toEqual([403, expect.stringContaining(`cannot ${right} instances/files`)]);
});

test.each([
  ['fileReader', 'GET', 200],
  ['fileReader', 'HEAD', 200],
  ['fileWriter', 'PUT', 204],
])('%s may %s', async (user, method, status) => {
  expect((await world.send(app.at(`${FILES}/secret`), { method, token: world.tokens[user] })).status).toBe(
    status,
  );
});

describe("another verb on the agent's port reads no file", () => {
  const other = {};
  beforeAll(async () => {
    const manifest = filesTemplate('with-more');
    const { endpoints, components } = manifest.spec.dataPlane;
    endpoints.download = components.main.endpoints.files;
    manifest.metadata.annotations['sluice.dev/preview-verbs'] = 'proxy, main/files';
    await world.apply([manifest]);
    Object.assign(other, await world.addAgent(['true'], { template: 'with-more' }));
    write(other.workload.workdir, 'secret', 'SECRET');
  });
  const BY_AGENT = expect.stringContaining('only through the verb');

  test.each([
    ['/proxy/files/secret', '1.1', CLAIM],
    ['/proxy/files/secret', '2', CLAIM],
    ['/proxy/%66iles/secret', '1.1', CLAIM],
    ['/proxy/files/secret', '1.1', { sluice_files: 'read' }],
    ['/download/secret', '1.1', CLAIM],
  ])('at %s in HTTP/%s with %j', async (path, version, headers) => {
    expect(await world.send(other.at(path), { version, headers })).toMatchObject({
      status: 403,
      text: BY_AGENT,
    });
  });

  test('by an upgrade', () =>
    expect(world.openWebSocket(other.at('/proxy/files/secret'), { headers: CLAIM })).rejects.toMatchObject({
      status: 403,
    }));

  test('by a trailer', async () => {
    const headers = { Authorization: `Bearer ${world.tokens.owner}`, 'Transfer-Encoding': 'chunked' };
    const status = await new Promise((resolve, reject) => {
      const get = request(world.gateway.url + other.at('/proxy/files/secret'), { headers }, (answer) =>
        resolve(answer.resume().statusCode),
      );
      get.on('error', reject).addTrailers(CLAIM);
      get.end();
    });
    expect(status).toBe(403);
  });

  test('by a preview, which has no control token', async () => {
    const session = await signIn(world.gateway, await makeLink(world, { name: other.name }));
    expect((await session.send('/files/secret', { headers: CLAIM })).status).toBe(401);
  });

  test('by a tunnel, which has none either', async () => {
    const tunnel = await world.openWebSocket(other.at('/portforward'));
    tunnel.send(Buffer.from('GET /files/secret HTTP/1.1\r\nHost: agent\r\nSluice-Files: read\r\n\r\n'));
    await until(() => tunnel.messages.length > 0);
    tunnel.terminate();
    expect(String(tunnel.messages[0])).toMatch(/^HTTP\/1.1 401/);
  });

  test('and files cannot be previewed', async () => {
    const spec = { name: other.name, component: 'main', verb: 'files' };
    expect((await world.send(LINKS, { method: 'POST', body: { spec } })).status).toBe(404);
  });
});

describe("an app's own verb named files", () => {
  const own = {};
  beforeAll(async () => {
    const manifest = template('own-files');
    const { endpoints } = manifest.spec.dataPlane;
    endpoints.files = { ...endpoints.api, upstreamPath: '/files' };
    await world.apply([manifest]);
    Object.assign(own, await world.add({ template: 'own-files' }));
  });

  test("needs only get on the instance, and has no header of the gateway's", async () => {
    const { status, text } = await world.send(own.at('/files/a'), { token: world.tokens.reader });
    expect([status, text]).toEqual([200, expect.not.stringMatching(/sluice-files/i)]);
  });

  test('is not called by the client', () =>
    expect(files(own).write('a', '')).rejects.toMatchObject({
      status: 501,
      message: expect.stringMatching(/is not the agent's/),
    }));
});

test('a component with no sync serves files on the port 7070', async () => {
  const manifest = filesTemplate('only-files');
  const { main } = manifest.spec.dataPlane.components;
  manifest.spec.dataPlane.components.main = { endpoints: { files: { ...main.endpoints.files, port: 7070 } } };
  await world.apply([manifest]);
  const edit = ({ service }) => (service.spec.ports[0].port = 7070);
  const only = await world.addAgent(['true'], { template: 'only-files', edit });
  expect(await files(only).stat('.')).toMatchObject({ type: 'directory' });
});

test('a Template without the verb is a 501 that says so', async () => {
  await expect(files(await world.add()).stat('a')).rejects.toMatchObject({
    status: 501,
    message: expect.stringMatching(/must declare/),
  });
});

test.each([
  ["an older agent's", 404, '{"kind": "Status", "message": "the agent has no such route"}'],
  ["an older agent's", 400, '{"kind": "Status", "message": "the body must be one JSON object, in UTF-8"}'],
  ["Faros'", 404, '404 page not found'],
])('%s %i becomes a 501 that says what it lacks', async (_name, status, body) => {
  const old = await addStandIn((_request, response) => response.writeHead(status).end(body));
  const refusal = await files(old)
    .write('a', 'x')
    .catch((error) => error);
  expect([refusal.status, refusal.message]).toEqual([501, expect.stringContaining('agent serves no files')]);
});

test('a path that is not UTF-8 is a 400 that says so', async () => {
  expect(await world.send(app.at(`${FILES}/caf%E9`))).toMatchObject({
    status: 400,
    text: expect.stringContaining('UTF-8'),
  });
});

test.each([
  [['files'], undefined],
  [['log', 'exec'], 403],
])('a Sluice token for %j is refused with %s', async (verbs, status) => {
  const ref = { name: app.name };
  const { token } = await client().createToken(ref, { verbs });
  expect(
    (
      await client(token)
        .files(ref)
        .stat('secret')
        .catch((error) => error)
    ).status,
  ).toBe(status);
});

test.each([
  ['owner', { allowed: true, reachable: true }],
  ['fileReader', { allowed: true, denied: ['PUT', 'DELETE'] }],
  ['reader', { allowed: false }],
])('the index tells %s what they may do', async (user, check) => {
  const index = await client(world.tokens[user]).describe({ name: app.name }, { check: true });
  expect(index.components.main.verbs.files).toMatchObject({ files: true, check });
});

test('a read is recorded, without its path', async () => {
  const { headers } = await world.send(app.at(`${FILES}/secret`));
  const [record] = await world.gateway.waitFor(new RegExp(`^.*${headers['x-request-id']}.*$`, 'm'));
  expect([JSON.parse(record).verb, record]).toEqual(['files', expect.not.stringContaining('secret')]);
});

test('with several replicas, every call goes to the one whose log is followed', async () => {
  const name = world.uniqueName();
  const start = async () => world.own(await startAgent(['true'], { token: controlToken(name) }));
  const backends = await Promise.all([start(), start()]);
  const pair = await world.add({ name, backends, template: 'with-files' });
  const replicas = new Set([(await world.send(pair.at('/components/main/log'))).headers['sluice-replica']]);
  for (const file of 'abcd')
    replicas.add(
      (await world.send(pair.at(`${FILES}/${file}`), { method: 'PUT' })).headers['sluice-replica'],
    );
  expect(replicas.size).toBe(1);
  expect(backends.map(({ workdir }) => readdirSync(workdir).length).sort()).toEqual([0, 4]);
});

test('an upload ends when its instance is deleted, and leaves nothing', async () => {
  const gone = await world.addAgent(['true'], { template: 'with-files' });
  const put = await world.raw('PUT', gone.at(`${FILES}/file`), { 'Content-Length': 100 }, 'x');
  await until(() => temporaryIn(gone.workload.workdir).length > 0);
  await world.remove(gone.objects.find(({ apiVersion }) => apiVersion.startsWith(GROUP)));
  await until(() => put.received.startsWith('HTTP/1.1 404'));
  put.destroy();
  await expect.poll(() => readdirSync(gone.workload.workdir)).toEqual([]);
});
