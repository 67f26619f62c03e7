import { afterEach, beforeAll, expect, test } from 'vitest';
import { execIn, POLL, RUN } from '../../support/agent/exec.js';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';

const world = useFilesWorld();
const { exec, scripted } = execIn(world);
let app;
beforeAll(async () => {
  app = await scripted();
});
// A refused request runs nothing, and is no activity.
afterEach(async () => {
  expect(app.messages.splice(0)).toEqual([]);
  expect((await world.send(app.at())).json.activity.lastActivity).toBeUndefined();
});

test.each([
  ['an unknown action', { ...RUN, action: 'shell' }, /action: must be start/],
  ['an unknown field', { ...RUN, env: {} }, /env: is not a field/],
  ['no arguments', { ...RUN, argv: [] }, /argv/],
  ['65 arguments', { ...RUN, argv: Array(65).fill('a') }, /argv/],
  ['an empty program', { ...RUN, argv: ['', 'a'] }, /argv: must start with a program/],
  ['an argument of over 4096 bytes', { ...RUN, argv: ['é'.repeat(2049)] }, /argv\[0\].*4096 bytes/],
  ['a NUL in an argument', { ...RUN, argv: ['a\0'] }, /NUL/],
  ['a workdir that climbs out', { ...RUN, workdir: 'a/../..' }, /workdir/],
  ['an absolute workdir', { ...RUN, workdir: '/etc' }, /workdir/],
  ['a timeout over the limit', { ...RUN, timeoutSeconds: 121 }, /timeoutSeconds/],
  ['revision 0', { ...RUN, sourceRevision: 0 }, /sourceRevision/],
  ['a short digest', { ...RUN, sourceDigest: 'abc' }, /sourceDigest/],
  ['a start with no key', { ...RUN, action: 'start' }, /Idempotency-Key/],
  ['a session ID in capitals', { ...POLL, sessionID: 'A'.repeat(32) }, /sessionID/],
  ['a cancel with arguments', { ...POLL, action: 'cancel', argv: ['a'] }, /argv/],
  ['a second JSON value', `${JSON.stringify(RUN)} {}`, /one JSON object/],
  ['an array', '[]', /the body/],
])('a body with %s is a 400 that names the cause', async (_name, body, cause) => {
  expectRefusal(await exec(app, body), 400, 'parse', cause);
});

test('a requestID that differs from the Idempotency-Key is a 400', async () => {
  const headers = { 'Idempotency-Key': 'b' };
  expectRefusal(await exec(app, { ...RUN, requestID: 'a' }, { headers }), 400, 'parse', /requestID/);
});

test.each(['/', '/x', '?x'])('%s after the verb is a 400', async (rest) => {
  expectRefusal(await exec(app, RUN, { rest }), 400, 'parse', /no path and no query/);
});

test.each([
  ['a stated length', {}],
  ['chunks', { 'Transfer-Encoding': 'chunked' }],
])('an oversized body with %s is a 413', async (_name, framing) => {
  const headers = { Connection: 'keep-alive', ...framing };
  expectRefusal(await exec(app, ' '.repeat(524_289), { headers }), 413, 'parse', /524288/);
});

test('an oversized body is refused before it is asked for', async () => {
  const headers = { Expect: '100-continue', 'Content-Length': 524_289 };
  const socket = await world.raw('POST', app.at('/components/main/exec'), headers);
  await expect.poll(() => socket.received).toMatch(/^HTTP\/1.1 413/);
  socket.destroy();
});

test('a GET is a 405', async () => {
  expectRefusal(await exec(app, undefined, { method: 'GET' }), 405, 'method', /POST/);
});
