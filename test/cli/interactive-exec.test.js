import { randomBytes } from 'node:crypto';
import { mkdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { spawn as spawnPty } from '@lydell/node-pty';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Client } from '../../dist/index.js';
import { expectCommandError } from '../support/gateway/refusals.js';
import { shellTemplate } from '../support/gateway/sessions.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { CLI, isRunning, runSluice, startSluice, until } from '../support/processes.js';

const world = useFilesWorld();
let app;
beforeAll(async () => {
  await world.apply([shellTemplate()]);
  app = await world.addAgent(['true'], { template: 'shell' });
});

const SLEEPER = ['--', 'sh', '-c', 'echo $$; exec sleep 100'];

test('gives all of a long output, and the exit code', async () => {
  const result = await world.sluice('exec', app.name, '--', 'sh', '-c', 'seq 200000; echo oops >&2; exit 42');
  expect([result.code, result.stdout.slice(-7), result.stderr]).toEqual([42, '200000\n', 'oops\n']);
});

test('-it with a pipe for stdin passes it on, and warns that there is no terminal', async () => {
  expect(await runSluice(['exec', app.name, '-it', '--', 'cat'], { ...world.env(), input: 'a\n' })).toEqual({
    code: 0,
    stdout: 'a\n',
    stderr: expect.stringMatching(/^warning: .*no terminal/),
  });
});

test('-i ends with the command, though stdin is still open', async () => {
  expect(await startSluice(['exec', app.name, '-i', '--', 'true'], world.env()).exited).toBe(0);
});

test('-i is refused where it is not offered, naming the annotation', async () => {
  const { name } = await world.add();
  expectCommandError(await world.sluice('exec', name, '-i', '--', 'cat'), /sluice\.dev\/interactive/);
});

test('--workdir is where the command runs', async () => {
  mkdirSync(join(app.workload.workdir, 'sub'));
  expect((await world.sluice('exec', app.name, '--workdir', 'sub', '--', 'pwd')).stdout).toMatch(/\/sub\n$/);
});

test('--timeout ends the command, and exits with 124', async () => {
  const { code, stdout, stderr } = await world.sluice('exec', app.name, '--timeout', '1', ...SLEEPER);
  expect([code, stderr]).toEqual([124, 'error: the command timed out\n']);
  await until(() => !isRunning(Number(stdout)), 10_000);
});

test('Ctrl-C ends the command, and exits with 130', async () => {
  const exec = startSluice(['exec', app.name, ...SLEEPER], world.env());
  const [pid] = await exec.waitFor(/^\d+/);
  expect(await exec.stop('SIGINT')).toBe(130);
  await until(() => !isRunning(Number(pid)), 10_000);
});

test('a reader that leaves ends the command', async () => {
  const exec = startSluice(['exec', app.name, '--', 'yes'], world.env());
  await exec.waitFor(/^y/);
  exec.child.stdout.destroy();
  expect(await exec.exited).toBe(130);
});

test('arguments too long for a URL go by bounded exec', async () => {
  const argv = Array(20).fill('x'.repeat(4000));
  expect((await world.sluice('exec', app.name, '--', 'printf', '%s', ...argv)).stdout.length).toBe(80_000);
});

describe('where the transport gives a 501', () => {
  async function execThere(...flags) {
    const index = { verbs: {}, components: { main: { verbs: { exec: { interactive: true } } } } };
    const server = createServer(({ method, headers }, response) => {
      if (headers.upgrade) response.writeHead(501).end('{"message": "it needs the direct transport"}');
      else response.end(JSON.stringify(method === 'GET' ? index : { state: 'succeeded', stdout: 'bounded' }));
    });
    await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve));
    onTestFinished(() => server.close());
    return world.sluice(
      'exec',
      'app',
      '--server',
      `http://127.0.0.1:${server.address().port}`,
      ...flags,
      '--',
      'true',
    );
  }

  test('a plain command goes by bounded exec', async () => {
    expect(await execThere()).toEqual({ code: 0, stdout: 'bounded', stderr: '' });
  });

  test('-i is refused', async () => expectCommandError(await execThere('-i'), /direct transport/));
});

describe('on a terminal', () => {
  const openTerminal = (script, more) =>
    runOnTerminal(['exec', app.name, '-it', '--', 'sh', '-c', script], more);

  /** Runs the command line, and then says whether the terminal's settings are as before. */
  function runOnTerminal(args, more) {
    const around =
      'was=$(stty -g); "$@"; echo "code $?"; [ "$was" = "$(stty -g)" ] && echo restored || echo left; read _';
    const argv = ['-c', around, 'sh', process.execPath, CLI, ...args];
    const pty = spawnPty('sh', argv, { ...world.env(more), cols: 100, rows: 30 });
    onTestFinished(() => pty.kill());
    let screen = '';
    pty.onData((text) => (screen += text));
    const waitFor = (pattern) => until(() => pattern.exec(screen), 20_000);
    return { pty, waitFor, ending: async () => (await waitFor(/code (\d+)\s+(restored|left)/)).slice(1) };
  }

  test('the command follows the size of the window', async () => {
    const { pty, waitFor } = openTerminal('while :; do stty size; sleep 0.1; done');
    await waitFor(/30 100/);
    pty.resize(120, 40);
    await waitFor(/40 120/);
  });

  test('Ctrl-C goes to the command, whose exit restores the terminal', async () => {
    const { pty, waitFor, ending } = openTerminal(
      'trap "exit 9" INT; echo ready; while :; do sleep 0.1; done',
    );
    await waitFor(/ready/);
    pty.write('\x03');
    expect(await ending()).toEqual(['9', 'restored']);
  });

  test('a session that the gateway ends is an error, and restores the terminal', async () => {
    const gateway = await world.addGateway({ exec: { interactive: { idleSeconds: 1 } } });
    const { ending } = openTerminal('sleep 100', { SLUICE_SERVER: gateway.url });
    expect(await ending()).toEqual(['1', 'restored']);
  });

  test('Ctrl-C gives up on a cut that lasts, and restores the terminal', async () => {
    const gateway = await world.addGateway();
    const { pty, waitFor, ending } = openTerminal('echo ready; sleep 100', { SLUICE_SERVER: gateway.url });
    await waitFor(/ready/);
    await gateway.stop('SIGKILL');
    await waitFor(/trying to attach again/);
    pty.write('\x03');
    expect(await ending()).toEqual(['130', 'restored']);
  });

  test('attach gives a detached shell this terminal, with its size', async () => {
    const id = (await world.sluice('exec', app.name, '--detach', '-it', '--', 'sh')).stdout.trim();
    const { pty, waitFor, ending } = runOnTerminal(['attach', app.name, id]);
    await waitFor(/[#$] $/);
    pty.write('stty size; exit 5\r');
    await waitFor(/30 100/);
    expect(await ending()).toEqual(['5', 'restored']);
  });
});

describe('Client.spawn', () => {
  const spawn = (...args) =>
    new Client({ server: world.gateway.url, token: world.tokens.owner }).spawn({ name: app.name }, ...args);

  test('carries any bytes both ways', async () => {
    const data = randomBytes(8 * 1024 * 1024);
    const command = await spawn(['cat'], { stdin: true });
    command.stdin.end(data);
    expect([(await buffer(command.stdout)).equals(data), await command.exited]).toEqual([true, 0]);
  });

  test('holds back output that is not read, until its signal ends the command', async () => {
    const signal = AbortSignal.timeout(700);
    const command = await spawn(['cat', '/dev/zero'], { signal });
    await expect(command.exited).rejects.toMatchObject({ name: 'TimeoutError' });
    expect(command.stdout.readableLength).toBeLessThan(3 * 1024 * 1024);
  });
});
