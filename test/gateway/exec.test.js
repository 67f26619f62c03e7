import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startFilesWorld } from '../support/files-world.js';
import { send } from '../support/http.js';
import { controlToken, template } from '../support/manifests.js';
import { expectRefusal } from '../support/source-suite.js';
import { checksum } from '../support/workload.js';

let world;
beforeAll(async () => {
  world = await startFilesWorld();
});
afterAll(() => world.stop());

const RUN = { action: 'run', argv: ['true'] };
const exec = (app, body, { url = world.gateway.url, rest = '', ...options } = {}) =>
  send(url, app.at(`/components/main/exec${rest}`), {
    method: 'POST',
    token: world.tokens.owner,
    body,
    ...options,
  });

/** An instance whose agent is `answer(message, response)`, and keeps its messages. */
async function scripted(answer = () => ({ state: 'succeeded' }), options) {
  const app = await world.add(options);
  app.messages = [];
  app.workload.handle = async (request, response) => {
    app.messages.push(await json(request));
    const result = answer(app.messages.at(-1), response);
    if (result?.state) response.end(JSON.stringify(result));
  };
  return app;
}

async function withContract(edit, answer) {
  const changed = template(world.uniqueName());
  edit(changed.spec.dataPlane, changed.spec.dataPlane.components.main);
  await world.apply([changed]);
  return scripted(answer, { template: changed.metadata.name });
}

test('sends the agent exactly the protocol’s fields', async () => {
  const app = await scripted(() => ({ state: 'running', sessionID: 'forged', extra: 1 }));
  const source = { sourceRevision: 3, sourceDigest: `sha256:${'a'.repeat(64)}` };
  const start = { action: 'start', argv: ['ls', '-l'], workdir: 'a/../src/', timeoutSeconds: 5, ...source };
  const answer = await exec(app, start, { headers: { 'Idempotency-Key': 'key' } });
  const callerKey = checksum(world.tokens.owner);
  const sessionID = checksum([callerKey, 'default', 'instances', app.name, 'main', 'key'].join('\0')).slice(
    0,
    32,
  );
  expect(answer.json).toEqual({ sessionID, requestID: 'key', state: 'running' });
  await exec(app, { action: 'poll', sessionID });
  const fingerprint = expect.stringMatching(/^[0-9a-f]{64}$/);
  const command = { argv: ['ls', '-l'], workDir: 'src', timeoutMs: 5000, maxOutputBytes: 262_144, ...source };
  expect(app.messages).toEqual([
    { action: 'start', sessionID, requestID: 'key', callerKey, fingerprint, ...command },
    { action: 'poll', sessionID, requestID: '', callerKey },
  ]);
  expect(app.workload.requests[0]).toMatchObject({
    url: '/exec',
    headers: { 'x-sandbox-control-token': controlToken(app.name) },
  });
});

test('refuses a bad request, naming the field, with nothing run and no activity', async () => {
  const app = await scripted();
  for (const [body, cause] of [
    [{ ...RUN, action: 'shell' }, /action: must be start/],
    [{ ...RUN, env: {} }, /env: is not a field/],
    [{ ...RUN, argv: [] }, /argv/],
    [{ ...RUN, argv: Array(65).fill('a') }, /argv/],
    [{ ...RUN, argv: ['a', ''] }, /argv\[1\]/],
    [{ ...RUN, argv: ['é'.repeat(2049)] }, /argv\[0\].*4096 bytes/],
    [{ ...RUN, argv: ['a\0'] }, /NUL/],
    [{ ...RUN, workdir: 'a/../..' }, /workdir/],
    [{ ...RUN, workdir: '/etc' }, /workdir/],
    [{ ...RUN, timeoutSeconds: 121 }, /timeoutSeconds/],
    [{ ...RUN, sourceRevision: 0 }, /sourceRevision/],
    [{ ...RUN, sourceDigest: 'abc' }, /sourceDigest/],
    [{ ...RUN, action: 'start' }, /Idempotency-Key/],
    [{ action: 'poll', sessionID: 'A'.repeat(32) }, /sessionID/],
    [{ action: 'cancel', sessionID: 'a'.repeat(32), argv: ['a'] }, /argv/],
    [`${JSON.stringify(RUN)} {}`, /one JSON object/],
    ['[]', /the body/],
  ]) {
    expectRefusal(await exec(app, body), 400, 'parse', cause);
  }
  expectRefusal(
    await exec(app, { ...RUN, requestID: 'a' }, { headers: { 'Idempotency-Key': 'b' } }),
    400,
    'parse',
    /requestID/,
  );
  for (const rest of ['/', '/x', '?x'])
    expectRefusal(await exec(app, RUN, { rest }), 400, 'parse', /no path and no query/);
  for (const headers of [{}, { 'Transfer-Encoding': 'chunked' }]) {
    expectRefusal(
      await exec(app, ' '.repeat(524_289), { headers: { Connection: 'keep-alive', ...headers } }),
      413,
      'parse',
      /524288/,
    );
  }
  expectRefusal(await exec(app, undefined, { method: 'GET' }), 405, 'method', /POST/);
  expect(app.messages).toEqual([]);
  expect((await world.send(app.at())).json.activity.lastActivity).toBeUndefined();
});

test.each([
  [{ phase: 'Pending' }, /phase/],
  [{ observedGeneration: 0 }, /status.observedGeneration/],
  [{ conditions: [{ type: 'Ready', status: 'False', observedGeneration: 1 }] }, /Ready condition/],
  [{ conditions: [{ type: 'Ready', status: 'True' }] }, /condition's observedGeneration/],
])('an instance with %j is not ready', async (status, cause) => {
  expectRefusal(await exec(await scripted(undefined, { status }), RUN), 409, 'resolve', cause);
});

test('the coding sandbox must be in its runtime network phase', async () => {
  await world.apply([template('universal-coding-sandbox')]);
  const inPhase = (farosNetworkPhase) =>
    scripted(undefined, { template: 'universal-coding-sandbox', status: { farosNetworkPhase } });
  expectRefusal(await exec(await inPhase('setup'), RUN), 409, 'resolve', /farosNetworkPhase/);
  expect((await exec(await inPhase('runtime'), RUN)).status).toBe(200);
});

test.each([
  [409, /maxTimeoutSeconds/, (_plane, main) => (main.exec.maxTimeoutSeconds = 121)],
  [409, /maxOutputBytes/, (_plane, main) => (main.exec.maxOutputBytes = 262_145)],
  [409, /tokenSecretPath/, (plane) => delete plane.tokenSecretPath],
  [409, /"sync"/, (_plane, main) => delete main.endpoints.sync],
  [
    404,
    /no verb "exec"/,
    (_plane, main) => Object.assign(main, { exec: undefined, endpoints: { exec: main.endpoints.sync } }),
  ],
])('a faulty contract is %i: %s', async (code, cause, edit) => {
  expectRefusal(await exec(await withContract(edit), RUN), code, 'contract', cause);
});

test('two ready endpoints are refused', async () => {
  const app = await world.add({ backends: [await world.workload(), await world.workload()] });
  expectRefusal(await exec(app, RUN), 409, 'confine', /one Pod/);
});

test('exec and tunnels keep their permissions under "authorization: instance"', async () => {
  const app = await scripted();
  const { url } = await world.addGateway({ authorization: 'instance' });
  const token = world.tokens.reader;
  expectRefusal(await exec(app, RUN, { url, token }), 403, 'authorize', /instances\/exec/);
  const headers = { Connection: 'Upgrade', Upgrade: 'websocket' };
  expectRefusal(
    await send(url, app.at('/components/main/db'), { token, headers }),
    403,
    'authorize',
    /instances\/portforward/,
  );
});

test('cuts output on a character boundary, stdout first', async () => {
  const answer = () => ({ state: 'succeeded', stdout: 'abc', stderr: '😀😀' });
  const app = await withContract((_plane, main) => (main.exec.maxOutputBytes = 10), answer);
  expect((await exec(app, RUN)).json).toMatchObject({ stdout: 'abc', stderr: '😀', truncated: true });
});

test.each([
  [400, 400, 1],
  [403, 403, 1],
  [404, 404, 1],
  [409, 409, 1],
  [401, 502, 1],
  [500, 502, 1],
  [200, 502, 1],
  [503, 502, 3],
  ['reset', 502, 3],
])('an agent’s %s gives %i after %i tries', async (status, expected, tries) => {
  const app = await scripted((_message, response) =>
    status === 'reset' ? response.destroy() : response.writeHead(status).end('why'),
  );
  const answer = await exec(app, { action: 'poll', sessionID: 'a'.repeat(32) });
  expectRefusal(answer, expected, 'relay', expected < 500 ? /why/ : /agent/);
  expect(app.messages).toHaveLength(tries);
});

test('an agent that answers without end is cut off', async () => {
  const app = await scripted((_message, response) => {
    const pump = () => response.write(Buffer.alloc(65_536), (error) => error || pump());
    pump();
  });
  expectRefusal(await exec(app, RUN), 502, 'relay', /2 MiB/);
  await expect.poll(() => app.workload.sockets.size).toBe(0);
});

test('a run that the agent never ends, or never answers, is cancelled and timed out', async () => {
  const apps = [await scripted(() => ({ state: 'running', stdout: 'so far' })), await scripted(() => {})];
  const [endless, silent] = await Promise.all(apps.map((app) => exec(app, { ...RUN, timeoutSeconds: 1 })));
  expect(endless.json).toMatchObject({ state: 'timed_out', stdout: 'so far' });
  expect(silent.json.state).toBe('timed_out');
  expect(apps.map(({ messages }) => messages.at(-1).action)).toEqual(['cancel', 'cancel']);
});

test('a run is cancelled when its caller leaves', async () => {
  const app = await scripted(() => ({ state: 'running' }));
  const leave = new AbortController();
  exec(app, RUN, { signal: leave.signal }).catch(() => {});
  await expect.poll(() => app.messages.length).toBeGreaterThan(1);
  leave.abort();
  await expect.poll(() => app.messages.at(-1).action).toBe('cancel');
});

test('a start sent to two replicas runs once, and either can poll it', async () => {
  const app = await world.addAgent(['true']);
  const urls = [world.gateway.url, (await world.addGateway()).url];
  const start = { action: 'start', argv: ['sh', '-c', 'echo ran >> runs; echo done'] };
  const headers = { 'Idempotency-Key': 'once' };
  const [first, second] = await Promise.all(urls.map((url) => exec(app, start, { url, headers })));
  const { sessionID } = first.json;
  expect(second.json.sessionID).toBe(sessionID);
  for (const url of urls) {
    await expect
      .poll(async () => (await exec(app, { action: 'poll', sessionID }, { url })).json)
      .toMatchObject({ state: 'succeeded', stdout: 'done\n', requestID: 'once' });
  }
  expect(readFileSync(join(app.workload.workdir, 'runs'), 'utf8')).toBe('ran\n');
  expectRefusal(await exec(app, { ...start, argv: ['true'] }, { headers }), 409, 'relay', /another command/);
});
