import { randomBytes } from 'node:crypto';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { useAgent } from '../../support/agent/use-agent.js';
import { isRunning, until } from '../../support/processes.js';

const agent = useAgent();

function session(argv, fields) {
  const id = randomBytes(16).toString('hex');
  const names = { sessionID: id, requestID: id, callerKey: 'caller' };
  const act = async (action, more) => (await agent.post('/exec', { action, ...names, ...more })).json;
  const start = (more) => act('start', { fingerprint: 'f', argv, ...fields, ...more });
  const finish = async () => {
    await start();
    await until(async () => (await act('poll')).state !== 'running');
    return act('poll');
  };
  return { act, start, finish };
}
const shell = (script, fields) => session(['sh', '-c', script], fields);

test.each([
  [
    'a failure, with both outputs',
    shell('echo out; echo err >&2; exit 7'),
    { state: 'failed', exitCode: 7, stdout: 'out\n', stderr: 'err\n' },
  ],
  ['what is written to /dev/stderr', shell('echo hi >/dev/stderr'), { state: 'succeeded', stderr: 'hi\n' }],
  ['output that ends inside a character', shell('printf "\\303"'), { stdout: '\ufffd', invalidUtf8: true }],
  ['death by a signal', shell('kill -9 $$'), { state: 'failed', exitCode: 137 }],
  ['a missing program', session(['no-such-program']), { state: 'failed', exitCode: 127 }],
  [
    'arguments that no shell has read',
    session(['echo', '$HOME; x']),
    { state: 'succeeded', stdout: '$HOME; x\n' },
  ],
  [
    'output cut on a character boundary',
    shell('printf ééé', { maxOutputBytes: 5 }),
    { state: 'succeeded', stdout: 'éé', truncated: true },
  ],
])('reports %s', async (_name, command, result) => {
  expect(await command.finish()).toMatchObject(result);
});

test('a U+FFFD that the command prints is not called invalid', async () => {
  expect(await session(['echo', '\ufffd']).finish()).not.toHaveProperty('invalidUtf8');
});

test('a command that exits takes the children that it left behind with it', async () => {
  const { state, stdout } = await shell('sleep 100 & echo $!').finish();
  expect(state).toBe('succeeded');
  await expect.poll(() => isRunning(Number(stdout))).toBe(false);
});

describe('a running command', () => {
  let command;
  beforeEach(async () => {
    command = shell('echo started; sleep 100');
    await command.start();
    await until(async () => (await command.act('poll')).stdout, 10_000);
  });
  afterEach(() => command.act('cancel'));

  test('shows its output so far', async () => {
    expect(await command.act('poll')).toMatchObject({ state: 'running', stdout: 'started\n' });
  });

  test('holds up no sync', async () => {
    expect((await agent.post('/sync', { files: [{ path: 'a', content: '' }] })).status).toBe(200);
  });

  test('keeps its output after a cancel', async () => {
    expect(await command.act('cancel')).toMatchObject({ state: 'canceled', stdout: 'started\n' });
  });
});

test('an unknown session is a 404', async () => {
  expect(await shell('true').act('poll')).toMatchObject({ code: 404 });
});

describe('refuses a start', () => {
  beforeAll(() => symlinkSync(agent.folder, join(agent.workdir, 'out')));

  test.each([
    ['at a revision that is not synced', { sourceRevision: 1 }, { code: 409 }],
    ['in a directory that links outside', { workDir: 'out' }, { code: 400 }],
    ['with an unknown field', { shell: true }, { code: 400, message: expect.stringContaining('shell') }],
  ])('%s, and keeps no session', async (_name, fields, refusal) => {
    const command = shell('true');
    expect(await command.start(fields)).toMatchObject(refusal);
    expect(await command.act('poll')).toMatchObject({ code: 404 });
  });
});

describe('a finished session', () => {
  const command = shell('echo $$');
  let result;
  beforeAll(async () => {
    result = await command.finish();
  });

  test('gives its result again to a repeated start', async () => {
    expect(await command.start()).toEqual(result);
  });

  test('is not given to another command', async () => {
    expect(await command.start({ fingerprint: 'other' })).toMatchObject({ code: 409 });
  });

  test.each(['cancel', 'poll'])('refuses another caller’s %s', async (action) => {
    expect(await command.act(action, { callerKey: 'other' })).toMatchObject({ code: 403 });
  });
});

describe('after 300 more sessions', () => {
  const [running, first] = [shell('sleep 100'), session(['true'])];
  beforeAll(async () => {
    await running.start();
    await first.finish();
    for (let batch = 0; batch < 15; batch++) {
      const results = await Promise.all(Array.from({ length: 20 }, () => session(['true']).finish()));
      expect(new Set(results.map(({ state }) => state))).toEqual(new Set(['succeeded']));
    }
  });

  test('the oldest finished one has given way', async () => {
    expect((await first.act('poll')).code).toBe(404);
  });

  test('a running one is kept, and so is its result once it ends', async () => {
    expect((await running.act('poll')).state).toBe('running');
    await running.act('cancel');
    await session(['true']).finish();
    expect((await running.act('poll')).state).toBe('canceled');
  });
});

test('a 65th running command is a 429', async ({ onTestFinished }) => {
  const commands = Array.from({ length: 64 }, () => session(['sleep', '100']));
  onTestFinished(() => Promise.all(commands.map(({ act }) => act('cancel'))));
  for (const { start } of commands) expect((await start()).state).toBe('running');
  expect(await session(['true']).start()).toMatchObject({ code: 429 });
});
