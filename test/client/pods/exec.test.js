import { json } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { statusOf } from '../../../dist/protocol/channels.js';
import { refuse, startScriptedPods } from '../../support/gateway/scripted-pods.js';

const REF = { name: 'shop' };
const send = (webSocket, channel, data) =>
  webSocket.send(Buffer.concat([Buffer.of(channel), Buffer.from(data)]));

/** A session that prints these on stdout and then, with an `exitCode`, ends. */
async function printing(chunks, exitCode) {
  const gateway = await startScriptedPods();
  gateway.onSocket = (webSocket) => {
    for (const chunk of chunks) send(webSocket, 1, chunk);
    if (exitCode !== undefined) send(webSocket, 3, statusOf({ exitCode }));
  };
  return gateway;
}

test('exec is one call of run', async () => {
  const gateway = await startScriptedPods();
  gateway.onCall = async (request, response) => response.end(JSON.stringify({ asked: await json(request) }));
  const { asked } = await gateway.client.exec({ ...REF, container: 'db' }, ['ls']);
  expect([asked.action, gateway.calls]).toEqual(['run', ['exec?container=db']]);
});

test('a run whose connection is cut is not sent again', async () => {
  const gateway = await startScriptedPods();
  gateway.onCall = (request) => request.socket.destroy();
  await expect(gateway.client.exec(REF, ['ls'])).rejects.toThrow('connection');
  expect(gateway.calls).toHaveLength(1);
});

test('output comes before the end, and is in the result of a command that is cancelled', async () => {
  const { client } = await printing(['so far']);
  const stop = new AbortController();
  expect(await client.exec(REF, ['ls'], { signal: stop.signal, onOutput: () => stop.abort() })).toMatchObject(
    {
      state: 'canceled',
      stdout: 'so far',
      message: expect.stringContaining('may still be running'),
    },
  );
});

test('a session ends at its timeout', async () => {
  const { client } = await printing([]);
  expect((await client.exec(REF, ['ls'], { timeoutSeconds: 0.05, onOutput() {} })).state).toBe('timed_out');
});

test.each([
  ['a character in two parts', [[0xc3], [0xa9]], { stdout: 'é' }],
  ['bytes that are not UTF-8', [[0xff]], { stdout: '\ufffd', invalidUtf8: true }],
  ['output past the bound', [`${'x'.repeat(15)}é`], { stdout: 'x'.repeat(15), truncated: true }],
])("a session's result has the exit code and %s", async (_name, chunks, output) => {
  const { client } = await printing(chunks, 3);
  const { sessionID, requestID, ...result } = await client.exec(REF, ['ls'], { onOutput() {} });
  expect(result).toEqual({ state: 'failed', exitCode: 3, ...output });
});

test('a component that the gateway does not know is tried as a container', async () => {
  const gateway = await startScriptedPods();
  gateway.onCall = (_request, response, query) =>
    query.has('component') ? refuse(response, 404, 'contract', 'no such component') : response.end();
  await gateway.client.call({ ...REF, component: 'db' }, 'log?tailLines=1');
  expect(gateway.calls.at(-1)).toBe('log?tailLines=1&container=db');
});
