// The agent runs in this process, so that it reads the injected clock.
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { callFiles, startPut, temporaryIn } from '../support/agent/files.js';
import { startInProcess as startAgent } from '../support/agent/in-process.js';
import { postBatch } from '../support/agent/sync.js';
import { clockForTest } from '../support/clock.js';
import { openExec } from '../support/net/channels.js';
import { head, openRaw, send } from '../support/net/http.js';
import { isRunning, until, write } from '../support/processes.js';

let clock;
beforeEach(() => {
  clock = clockForTest();
});

const startInProcess = (...args) => startAgent(clock, ...args);

describe('--stop-grace 10', () => {
  async function signalled() {
    const finish = 'until test -e go; do sleep 0.05; done; exit 7';
    const agent = await startInProcess(`trap '${finish}' TERM; echo ready; sleep 100 & wait`);
    await until(() => agent.printed().includes('ready'));
    agent.signal('SIGTERM');
    return agent;
  }

  test('lets the command finish for 9,999 ms', async () => {
    const agent = await signalled();
    await clock.advance(9999);
    write(agent.workdir, 'go', '');
    await until(async () => !(await agent.status()).running);
    expect(await clock.runUntil(agent.closed)).toBe(7);
  });

  test('kills the command at 10 s', async () => {
    const agent = await signalled();
    await clock.advance(10_000);
    expect(await agent.closed).toBe(137);
  });
});

describe('--restart always', () => {
  async function expectStartAfter(agent, exitCount, ms) {
    const notes = () => agent.printed().match(/(?<=the command )in \S+ s/g) ?? [];
    await until(() => notes().length === exitCount);
    expect(notes().at(-1)).toBe(`in ${ms / 1000} s`);
    const { attemptID } = await agent.status();
    await clock.advance(ms - 1);
    expect((await agent.status()).attemptID).toBe(attemptID);
    await clock.advance(1);
    expect((await agent.status()).attemptID).not.toBe(attemptID);
  }

  test('waits 0.5 s, and then twice as long each time, up to 30 s', async () => {
    const agent = await startInProcess('exit 1', { restart: 'always' });
    for (const [index, ms] of [500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000].entries())
      await expectStartAfter(agent, index + 1, ms);
  });

  test.each([
    [29_999, 1000],
    [30_000, 500],
  ])('after a second run of %i ms waits %i ms', async (runMs, waitMs) => {
    const script = 'test -e ran && until test -e go; do sleep 0.05; done; touch ran';
    const agent = await startInProcess(script, { restart: 'always' });
    await expectStartAfter(agent, 1, 500);
    await clock.advance(runMs);
    write(agent.workdir, 'go', '');
    await expectStartAfter(agent, 2, waitMs);
  });
});

describe('a command with a timeout of 700 ms', () => {
  async function started(script) {
    const { execUrl, headers } = await startInProcess('true');
    const ids = { sessionID: 'a'.repeat(32), requestID: 'r', callerKey: 'caller' };
    const act = async (action, more) =>
      (await send(execUrl, '/exec', { method: 'POST', headers, body: { action, ...ids, ...more } })).json;
    await act('start', { fingerprint: 'f', argv: ['sh', '-c', script], timeoutMs: 700 });
    await until(async () => (await act('poll')).stdout);
    return act;
  }

  test('has not timed out after 699 ms', async () => {
    const act = await started('echo started; exec sleep 100');
    await clock.advance(699);
    expect((await act('cancel')).state).toBe('canceled');
  });

  test.each([
    ['its output is endless', 'echo $$; exec yes'],
    ['it ignores SIGTERM', 'trap "" TERM; sleep 100 & echo $!; wait'],
  ])('is ended at 700 ms with its whole group, though %s', async (_name, script) => {
    const act = await started(script);
    await clock.advance(700);
    await expect.poll(async () => (await act('poll')).state).toBe('timed_out');
    const { stdout } = await act('poll');
    expect(stdout.length).toBeLessThanOrEqual(262_144);
    await expect.poll(() => isRunning(Number.parseInt(stdout, 10))).toBe(false);
  });
});

test.each([
  [599_999, 1],
  [600_000, 0],
])('%i ms after the latest part of an upload, %i is left on the disk', async (ms, count) => {
  const agent = await startInProcess('true');
  for (const offset of [0, 1]) {
    await clock.advance(1000);
    const part = { upload: 'a', offset, last: false };
    await postBatch(agent, { large: 'x' }, { files: [{ path: 'large', size: 1, executable: false, part }] });
  }
  await clock.advance(ms);
  expect(readdirSync(agent.workdir).filter((name) => name.startsWith('.sluice-sync-'))).toHaveLength(count);
});

describe('a file on its way in', () => {
  async function sendByte(agent, put, count) {
    put.write('x');
    await until(() =>
      temporaryIn(agent.workdir).some((name) => statSync(join(agent.workdir, name)).size === count),
    );
  }

  test('may take any time while its bytes keep coming', async () => {
    const agent = await startInProcess('true');
    const put = startPut(agent, 'slow');
    for (const count of [1, 2, 3]) {
      await sendByte(agent, put, count);
      await clock.advance(299_999);
    }
    expect(await put.end().status).toBe(201);
  });

  test('is dropped after 5 minutes with no byte', async () => {
    const agent = await startInProcess('true');
    const put = startPut(agent, 'stalled');
    onTestFinished(() => put.destroy());
    await sendByte(agent, put, 1);
    await clock.advance(300_000);
    expect([await put.status, readdirSync(agent.workdir)]).toEqual([408, []]);
  });

  test('is dropped after 5 minutes with no further part', async () => {
    const agent = await startInProcess('true');
    const { status } = await callFiles(agent, 'PUT', `left?op=append&upload=${'a'.repeat(16)}&offset=0`, {
      body: 'x',
    });
    await clock.advance(300_000);
    await expect.poll(() => [status, readdirSync(agent.workdir)]).toEqual([204, []]);
  });
});

test('a JSON body that has not come in 5 minutes is a 408', async () => {
  const { url, headers } = await startInProcess('true');
  const socket = await openRaw(Number(new URL(url).port));
  onTestFinished(() => socket.destroy());
  socket.write(`${head('POST', '/env', undefined, { ...headers, 'Content-Length': 100 })}{`);
  await clock.runUntil(
    until(() => socket.received !== ''),
    300_000,
  );
  expect(socket.received).toMatch(/^HTTP\/1.1 408/);
});

describe('10 s after an upgrade was asked for,', () => {
  test('one with a malformed path has lost its connection', async () => {
    const { execUrl } = await startInProcess('true');
    const socket = await openRaw(Number(new URL(execUrl).port));
    onTestFinished(() => socket.destroy());
    socket.write(head('GET', '/%zz', undefined, { Connection: 'Upgrade', Upgrade: 'websocket' }));
    await until(() => socket.received.startsWith('HTTP/1.1 400'));
    await clock.advance(10_000);
    await expect.poll(() => socket.readableEnded).toBe(true);
  });

  test('one that was accepted goes on', async () => {
    const exec = await openExec(await startInProcess('true'), ['head', '-c1'], { stdin: true });
    await clock.advance(10_000);
    exec.send(0, 'x');
    expect(await exec.ending).toEqual({ exitCode: 0 });
  });
});
