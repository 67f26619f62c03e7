import { randomBytes } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { startAgent } from '../../support/agent/agent.js';
import { agentForTest, useAgent } from '../../support/agent/use-agent.js';
import { openExec } from '../../support/net/channels.js';
import { isRunning, scratch, until, write } from '../../support/processes.js';

const MIB = 1024 * 1024;
const agent = useAgent();
const shell = (script, options) => openExec(agent, ['sh', '-c', script], options);
const pidOf = async (exec) => Number((await exec.waitFor(/pid (\d+)\s/))[1]);

test.each(['v5.channel.k8s.io', 'v4.channel.k8s.io'])('%s keeps the streams apart', async (protocol) => {
  const exec = await shell('echo out; echo err >/dev/stderr; exit 7', { protocol });
  expect([await exec.ending, `${exec.bytes(1)}`, `${exec.bytes(2)}`]).toEqual([
    { exitCode: 7 },
    'out\n',
    'err\n',
  ]);
});

test('carries any bytes both ways, until stdin is closed', async () => {
  const data = randomBytes(3 * MIB);
  const exec = await openExec(agent, ['cat'], { stdin: true });
  exec.send(0, data);
  exec.send(255, [0]);
  expect([await exec.ending, exec.bytes(1).equals(data)]).toEqual([{ exitCode: 0 }, true]);
});

test('runs in the workdir that is asked for', async () => {
  mkdirSync(join(agent.workdir, 'sub'));
  const exec = await openExec(agent, ['pwd'], { workdir: 'sub' });
  await exec.ending;
  expect(`${exec.bytes(1)}`).toBe(`${realpathSync(agent.workdir)}/sub\n`);
});

test('takes 64 KiB of arguments, even if each byte is percent-encoded', async () => {
  const exec = await openExec(agent, ['printf', '{'.repeat(64 * 1024)]);
  await exec.ending;
  expect(exec.bytes(1).length).toBe(64 * 1024);
});

test('a command can open /dev/stdin by name', async () => {
  const exec = await openExec(agent, ['cat', '/dev/stdin'], { stdin: true });
  exec.send(0, 'typed');
  await exec.waitFor(/typed/);
  exec.send(255, [0]);
  expect(await exec.ending).toEqual({ exitCode: 0 });
});

test('a command can open /dev/stdin after the input has ended', async () => {
  const exec = await shell('cat; cat /dev/stdin; echo again', { stdin: true });
  exec.send(0, 'typed ');
  exec.send(255, [0]);
  expect([await exec.ending, `${exec.bytes(1)}`]).toEqual([{ exitCode: 0 }, 'typed again\n']);
});

test('a command with stdin leaves no descriptor open in the agent', async () => {
  const count = () => readdirSync(`/proc/${agent.pid}/fd`).length;
  const before = count();
  await Promise.all(Array.from({ length: 8 }, async () => (await shell('true', { stdin: true })).ending));
  await until(() => count() <= before);
});

describe.each([
  ['on pipes', false],
  ['on a terminal', true],
])('%s', (_name, tty) => {
  test('a program that is not there exits with 127', async () => {
    expect(await (await openExec(agent, ['no-such-program'], { tty })).ending).toEqual({ exitCode: 127 });
  });

  test('a signal gives 128 plus its number', async () => {
    expect(await (await shell('kill -TERM $$', { tty })).ending).toEqual({ exitCode: 143 });
  });

  test('a caller that does not read holds the command back, and then gets every byte', async () => {
    const exec = await shell(`head -c ${24 * MIB} /dev/zero; touch wrote-${tty}`, { tty });
    exec.webSocket.pause();
    await sleep(800);
    expect(existsSync(join(agent.workdir, `wrote-${tty}`))).toBe(false);
    exec.webSocket.resume();
    expect([await exec.ending, exec.bytes(1).length]).toEqual([{ exitCode: 0 }, 24 * MIB]);
  });

  test('output that is held back at the exit still arrives', async () => {
    // The command ends at the first write that finds no room, and notes how much it wrote.
    const script = `const fs = require('fs'); process.stdout._handle.setBlocking(false);
      let total = 0, waits = 0;
      const go = () => { try { for (;;) { total += fs.writeSync(1, Buffer.alloc(4096)); waits = 0; } } catch {}
        if (++waits < 100) setTimeout(go, 1); else fs.writeFileSync('total-${tty}', String(total)); }; go();`;
    const exec = await openExec(agent, [process.execPath, '-e', script], { tty });
    exec.webSocket.pause();
    await until(() => existsSync(join(agent.workdir, `total-${tty}`)));
    await sleep(700);
    exec.webSocket.resume();
    await exec.ending;
    expect(exec.bytes(1).length).toBe(Number(readFileSync(join(agent.workdir, `total-${tty}`), 'utf8')));
  });

  test('a command that does not read holds its caller back, and ends when that leaves', async () => {
    const exec = await shell('stty raw -echo; echo pid $$; exec sleep 100', { tty, stdin: true });
    const pid = await pidOf(exec);
    for (let count = 0; count < 32; count++) exec.send(0, Buffer.alloc(MIB, 'a'));
    await sleep(300);
    expect(exec.webSocket.bufferedAmount).toBeGreaterThan(8 * MIB);
    exec.webSocket.terminate();
    await until(() => !isRunning(pid), 10_000);
  });

  test('a job outlives the command that started it, and may go on writing', async () => {
    const job = `until test -e go-${tty}; do sleep 0.05; done; head -c ${MIB} /dev/zero && touch done-${tty}`;
    // Without the trap, a terminal's hang-up could come before nohup has started.
    const exec = await shell(`trap '' HUP; nohup sh -c '${job}' &`, { tty });
    expect(await exec.ending).toEqual({ exitCode: 0 });
    write(agent.workdir, `go-${tty}`, '');
    await until(() => existsSync(join(agent.workdir, `done-${tty}`)), 20_000);
  });

  test('what the command started ends with the connection', async () => {
    const exec = await shell(`${tty ? 'set -m;' : ''} trap '' HUP; sleep 100 & echo pid $!; wait`, { tty });
    const pid = await pidOf(exec);
    exec.webSocket.terminate();
    await until(() => !isRunning(pid), 10_000);
  });
});

describe('a terminal', () => {
  test('takes a new size, and ignores one that is not valid', async () => {
    const exec = await shell('read line; stty size', { tty: true, stdin: true });
    for (const size of ['{"Width":132,"Height":43}', '{"width":-1,"height":0}', 'nonsense'])
      exec.send(4, size);
    exec.send(0, '\n');
    await exec.ending;
    expect(`${exec.bytes(1)}`).toContain('43 132');
  });

  test('turns Ctrl-C into a signal', async () => {
    const exec = await shell('echo pid $$; exec sleep 100', { tty: true, stdin: true });
    await pidOf(exec);
    exec.send(0, '\x03');
    expect(await exec.ending).toEqual({ exitCode: 130 });
  });

  test('is not inherited by a command on pipes', async () => {
    const terminal = await openExec(agent, ['sleep', '100'], { tty: true });
    const exec = await shell('ls -l /proc/$$/fd');
    await exec.ending;
    terminal.webSocket.terminate();
    expect(`${exec.bytes(1)}`).toMatch(/^(?![\s\S]*ptmx)[\s\S]*1 -> /);
  });

  test('leaves no descriptor open in the agent', async () => {
    const count = () => readdirSync(`/proc/${agent.pid}/fd`).length;
    const before = count();
    await Promise.all(Array.from({ length: 8 }, async () => (await shell('true', { tty: true })).ending));
    await until(() => count() <= before, 5000);
  });

  test('is refused with the cause where its library cannot load, and pipes still work', async () => {
    const hook = write(
      scratch(),
      'no-addons.cjs',
      'process.dlopen = () => { throw new Error("no addons"); };',
    );
    const bare = await agentForTest('true', { env: { NODE_OPTIONS: `--require ${hook}` } });
    await expect(openExec(bare, ['true'], { tty: true })).rejects.toMatchObject({
      code: 501,
      message: expect.stringMatching(/node-pty cannot load: .+/),
    });
    expect(await (await openExec(bare, ['true'])).ending).toEqual({ exitCode: 0 });
  });
});

test.each([
  ['no token', ['true'], { headers: {} }, 401],
  ['no program', [], {}, 400],
  ['a NUL', ['a\0b'], {}, 400],
  ['a workdir outside the workspace', ['true'], { workdir: '..' }, 400],
  ['another subprotocol', ['true'], { protocol: 'channel.k8s.io' }, 400],
])('refuses %s', async (_name, argv, options, code) => {
  await expect(openExec(agent, argv, options)).rejects.toMatchObject({ code });
});

test('counts against the 64 running commands, with bounded ones', async () => {
  const full = await agentForTest();
  await Promise.all(Array.from({ length: 64 }, () => openExec(full, ['sleep', '100'])));
  await expect(openExec(full, ['true'])).rejects.toMatchObject({ code: 429 });
  const ids = { callerKey: 'a'.repeat(64), sessionID: 'b'.repeat(32), fingerprint: 'c'.repeat(64) };
  const bounded = await full.post('/exec', { action: 'start', requestID: 'r', argv: ['true'], ...ids });
  expect(bounded.status).toBe(429);
});

test('an agent that stops says so, and gives no exit code', async () => {
  const stopping = await startAgent(['true']);
  const exec = await openExec(stopping, ['sleep', '100']);
  await stopping.stop('SIGTERM');
  expect(await exec.ending).toEqual({ failure: expect.stringContaining('the agent is stopping') });
});
