import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { execIn, RUN } from '../../support/agent/exec.js';
import { controlToken, template } from '../../support/gateway/manifests.js';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { checksum } from '../../support/gateway/workload.js';

const world = useFilesWorld();
const { exec, scripted, withContract } = execIn(world);

describe('a start and a poll', () => {
  const source = { sourceRevision: 3, sourceDigest: `sha256:${'a'.repeat(64)}` };
  let app;
  let answer;
  let callerKey;
  let sessionID;
  beforeAll(async () => {
    app = await scripted(() => ({ state: 'running', sessionID: 'forged', extra: 1 }));
    const start = { action: 'start', argv: ['ls', '-l'], workdir: 'a/../src/', timeoutSeconds: 5, ...source };
    answer = await exec(app, start, { headers: { 'Idempotency-Key': 'key' } });
    callerKey = checksum(world.tokens.owner);
    sessionID = checksum([callerKey, 'default', 'instances', app.name, 'main', 'key'].join('\0')).slice(
      0,
      32,
    );
    await exec(app, { action: 'poll', sessionID });
  });

  test('give the caller the gateway’s session ID, and only the protocol’s fields', () => {
    expect(answer.json).toEqual({ sessionID, requestID: 'key', state: 'running' });
  });

  test('send the agent exactly the protocol’s fields', () => {
    const fingerprint = expect.stringMatching(/^[0-9a-f]{64}$/);
    const command = {
      argv: ['ls', '-l'],
      workDir: 'src',
      timeoutMs: 5000,
      maxOutputBytes: 262_144,
      ...source,
    };
    expect(app.messages).toEqual([
      { action: 'start', sessionID, requestID: 'key', callerKey, fingerprint, ...command },
      { action: 'poll', sessionID, requestID: '', callerKey },
    ]);
  });

  test('go to /exec with the control token', () => {
    expect(app.workload.requests[0]).toMatchObject({
      url: '/exec',
      headers: { 'x-sandbox-control-token': controlToken(app.name) },
    });
  });
});

test.each([
  [{ phase: 'Pending' }, /phase/],
  [{ observedGeneration: 0 }, /status.observedGeneration/],
  [{ conditions: [{ type: 'Ready', status: 'False', observedGeneration: 1 }] }, /Ready condition/],
  [{ conditions: [{ type: 'Ready', status: 'True' }] }, /condition's observedGeneration/],
  [{ phase: 'Failed' }, /is Failed/],
])('an instance with %j is not ready', async (status, cause) => {
  expectRefusal(
    await exec(await scripted(undefined, { status }), RUN),
    status.phase === 'Failed' ? 409 : 503,
    'resolve',
    cause,
  );
});

describe('the coding sandbox', () => {
  beforeAll(() => world.apply([template('universal-coding-sandbox')]));
  const inPhase = (farosNetworkPhase) =>
    scripted(undefined, { template: 'universal-coding-sandbox', status: { farosNetworkPhase } });

  test('is refused in its setup network phase', async () => {
    expectRefusal(await exec(await inPhase('setup'), RUN), 409, 'resolve', /farosNetworkPhase/);
  });

  test('is served in its runtime network phase', async () => {
    expect((await exec(await inPhase('runtime'), RUN)).status).toBe(200);
  });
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
  [429, 429, 1],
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

test('only the start of an agent’s refusal is quoted', async () => {
  const app = await scripted((_message, response) => response.writeHead(400).end('x'.repeat(5000)));
  expectRefusal(await exec(app, RUN), 400, 'relay', /[^x]x{512}(?!x)/);
});

test('an agent that answers without end is cut off', async () => {
  const app = await scripted((_message, response) => {
    const pump = () => response.write(Buffer.alloc(65_536), (error) => error || pump());
    pump();
  });
  expectRefusal(await exec(app, RUN), 502, 'relay', /2 MiB/);
  await expect.poll(() => app.workload.sockets.size).toBe(0);
});

test('a run is cancelled when its caller leaves', async () => {
  const app = await scripted(() => ({ state: 'running' }));
  const leave = new AbortController();
  exec(app, RUN, { signal: leave.signal }).catch(() => {});
  await expect.poll(() => app.messages.length).toBeGreaterThan(1);
  leave.abort();
  await expect.poll(() => app.messages.at(-1).action).toBe('cancel');
});

describe('a start sent to two replicas', () => {
  const start = { action: 'start', argv: ['sh', '-c', 'echo ran >> runs; echo done'] };
  const headers = { 'Idempotency-Key': 'once' };
  let app;
  let urls;
  let sessions;
  beforeAll(async () => {
    app = await world.addAgent(['true']);
    urls = [world.gateway.url, (await world.addGateway()).url];
    sessions = await Promise.all(
      urls.map(async (url) => (await exec(app, start, { url, headers })).json.sessionID),
    );
  });
  const pollAt = async (url) => (await exec(app, { action: 'poll', sessionID: sessions[0] }, { url })).json;

  test('is one session', () => expect(sessions[1]).toBe(sessions[0]));

  test.each([0, 1])('can be polled at replica %i', async (index) => {
    await expect
      .poll(() => pollAt(urls[index]))
      .toMatchObject({ state: 'succeeded', stdout: 'done\n', requestID: 'once' });
  });

  test('runs once', async () => {
    await expect.poll(() => pollAt(urls[0])).toMatchObject({ state: 'succeeded' });
    expect(readFileSync(join(app.workload.workdir, 'runs'), 'utf8')).toBe('ran\n');
  });

  test('keeps its key from another command', async () => {
    expectRefusal(
      await exec(app, { ...start, argv: ['true'] }, { headers }),
      409,
      'relay',
      /another command/,
    );
  });
});
