import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Duplex } from 'node:stream';
import { spawn as spawnPty } from '@lydell/node-pty';
import { Client as SshClient } from 'ssh2';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Client } from '../../../dist/index.js';
import { tree } from '../../support/agent/sync.js';
import { skipUnlessInstalled } from '../../support/docs/guide.js';
import { CLI, isRunning, scratch, until, write } from '../../support/processes.js';
import { useSsh } from '../../support/ssh.js';

const s = useSsh({ records: { argv: true } });
const same = (a, b) => readFileSync(a).equals(readFileSync(b));

describe('a command', () => {
  test('gives its stdout, its stderr and its code, and nothing else', async () => {
    const result = await s.ssh([s.host, 'echo out; echo err >&2; exit 3']);
    expect(result).toEqual({ code: 3, stdout: 'out\n', stderr: 'err\n' });
  });

  test('passes any bytes on all three streams, to readers that are slow', async () => {
    const cwd = scratch();
    write(cwd, 'in', randomBytes(12 * 1024 * 1024));
    const slow = (name) => `(sleep 0.5; cat > ${name})`;
    const line = `{ $SSH ${s.host} 'cat > f; cat f >&2 & cat f; wait' < in | ${slow('out')}; } 2>&1 | ${slow('err')}`;
    await s.sh(line, { cwd });
    expect(['out', 'err'].map((name) => same(join(cwd, 'in'), join(cwd, name)))).toEqual([true, true]);
  });

  test.each([['-T'], ['-tt']])('gets its variables as they are, with %s', async (terminal) => {
    const value = `é $(id) '\t\x03${'x'.repeat(5000)}\n`;
    const env = { ...s.world.env().env, ODD: value, PLAIN: "it's $HOME" };
    await s.ssh([terminal, '-o', 'SendEnv=ODD PLAIN', s.host, 'printf %s "$PLAIN$ODD" > got'], { env });
    expect(readFileSync(s.remote('got'), 'utf8')).toBe(`it's $HOME${value}`);
  });

  test('has a record with its line and its code, and none of its variables', async () => {
    await s.ssh(['-o', 'SetEnv=PASSWORD=hunter2', s.host, 'exit 7']);
    const isIt = ({ msg, event, argv }) => msg === 'exec' && event === 'finish' && argv?.at(-1) === 'exit 7';
    const record = await until(() => s.world.gateway.logs().find(isIt));
    expect(record).toMatchObject({ user: 'owner', state: 'failed', exitCode: 7 });
    expect(s.world.gateway.stdout).not.toContain('hunter2');
  });

  test('gives all that its jobs write after it has exited', async () => {
    const line = '(sleep 0.8; head -c 9000000 /dev/zero) & exit 3';
    const result = await s.sh(`{ $SSH ${s.host} '${line}'; echo $? >&2; } | wc -c`);
    expect([result.stdout.trim(), result.stderr]).toEqual(['9000000', '3\n']);
  });

  test('whose line is not UTF-8 is refused, and not run with other bytes', async () => {
    const { code, stderr } = await s.sh(`$SSH ${s.host} "touch $(printf 'caf\\351')"`);
    expect([code, stderr, readdirSync(s.remote())]).toEqual([255, expect.stringMatching(/not UTF-8/), []]);
  });

  test('ends once its output has no reader', async () => {
    expect((await s.sh(`$SSH ${s.host} yes | head -1`)).stdout).toBe('y\n');
  });

  test("gets a client's signal", async () => {
    const proxy = spawn(process.execPath, [CLI, 'ssh', '--stdio', s.host], s.world.env());
    onTestFinished(() => proxy.kill());
    const sock = Duplex.from({ readable: proxy.stdout, writable: proxy.stdin });
    const client = new SshClient().on('error', () => {}).connect({ sock, username: 'anyone' });
    await once(client, 'ready');
    const line = 'trap "exit 42" USR1; echo ready; while :; do sleep 0.05; done';
    const channel = await new Promise((resolve) => client.exec(line, (_error, opened) => resolve(opened)));
    await once(channel, 'data');
    channel.signal('USR1');
    expect((await once(channel, 'exit'))[0]).toBe(42);
  });

  test("is refused in Sluice's words to a caller with no right to exec", async () => {
    const { code, stderr } = await s.ssh([s.host, 'true'], { user: 'reader' });
    expect([code, stderr]).toEqual([
      255,
      expect.stringMatching(/^sluice: user "reader" cannot create instances\/exec .*\n$/),
    ]);
  });

  test('for a workload that is not there is refused with the reason', async () => {
    const { code, stderr } = await s.ssh(['nothing.sluice', 'true']);
    expect([code, stderr]).toEqual([255, expect.stringMatching(/^error: .*"nothing" not found/)]);
  });
});

test('a shell has a terminal that follows the window, and takes Ctrl-C', async () => {
  const options = { cols: 91, rows: 31, name: 'vt220', ...s.world.env() };
  const terminal = spawnPty('ssh', ['-F', s.config, s.host], options);
  onTestFinished(() => terminal.kill());
  let screen = '';
  terminal.onData((text) => (screen += text));
  const exited = new Promise((resolve) => terminal.onExit(resolve));
  terminal.write('echo "$TERM $(stty size)"\r');
  await until(() => screen.includes('vt220 31 91'));
  terminal.resize(120, 40);
  terminal.write(
    'until [ "$(stty size)" = "40 120" ]; do sleep 0.05; done; sh -c \'echo re""sized; exec sleep 600\'\r',
  );
  await until(() => screen.includes('resized'));
  terminal.write('\x03');
  await until(() => screen.includes('^C'));
  terminal.write('exit 5\r');
  expect((await exited).exitCode).toBe(5);
  expect(screen).not.toContain('_s=');
});

describe('when ssh is killed', () => {
  async function killDuring(flags, line) {
    const ssh = s.start('ssh', [...flags, s.host, line]);
    const [, pids] = await ssh.waitFor(/^pids (.*\d)/m);
    await ssh.stop('SIGKILL');
    return pids.split(' ').map(Number);
  }

  test.each([['-T'], ['-tt']])(
    'with %s, its command ends, and a server in the background goes on',
    async (flag) => {
      const line = `nohup sleep 601 </dev/null >/dev/null 2>&1 & sh -c "echo pids $! $$ \\$$; exec sleep 602"; true`;
      const [server, ...command] = await killDuring([flag], line);
      onTestFinished(() => process.kill(server));
      await until(() => !command.some(isRunning), 5000);
      expect(isRunning(server)).toBe(true);
    },
  );

  test('a job that has outlived its command goes on, and the session ends', async () => {
    const line = "sh -c 'while kill -0 $0 2>&-; do sleep 0.05; done; echo pids $$; exec sleep 604' $$ &";
    const [pid] = await killDuring([], line);
    onTestFinished(() => process.kill(pid));
    const client = new Client({ server: s.world.gateway.url, token: s.world.tokens.owner });
    const isOver = ({ argv, state }) => argv.at(-1).includes('sleep 604') && state !== 'running';
    await until(async () => (await client.listCommands({ name: s.app.name })).some(isOver));
    expect(isRunning(pid)).toBe(true);
  });

  test('a command that ignores the hang-up is ended all the same', async () => {
    const [pid] = await killDuring([], 'trap "" HUP; echo pids $$; sleep 603');
    await expect.poll(() => isRunning(pid), { timeout: 5000 }).toBe(false);
  });

  test('its command does not take the input for complete', async () => {
    await killDuring([], 'echo pids $$; cat && touch complete');
    expect(existsSync(s.remote('complete'))).toBe(false);
  });
});

test('rsync copies a tree both ways', async () => {
  skipUnlessInstalled('rsync');
  const cwd = tree({ 'a/text': 'text', 'a/deep/bytes': randomBytes(3_000_000) });
  const line = `rsync -ae "$SSH" a/ ${s.host}:there && rsync -ae "$SSH" ${s.host}:there/ b && diff -r a b`;
  expect(await s.sh(line, { cwd })).toEqual({ code: 0, stdout: '', stderr: '' });
});

test('git pushes to a repository in the workload', async () => {
  skipUnlessInstalled('git');
  const cwd = tree({ bytes: randomBytes(1_000_000) });
  const { code, stderr } = await s.sh(
    `git init -q --bare ${s.remote('shop.git')} && git init -q && git add . &&
     git -c user.name=t -c user.email=t@example.com commit -qm first &&
     GIT_SSH_COMMAND=$SSH git push -q ${s.host}:shop.git HEAD:refs/heads/pushed &&
     git -C ${s.remote('shop.git')} show pushed:bytes | cmp - bytes`,
    { cwd },
  );
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
});

test('sluice ssh runs ssh with no config, by its own flags', async () => {
  const { url } = s.world.gateway;
  const line = `env -u SLUICE_TOKEN -u SLUICE_SERVER ${CLI} ssh ${s.app.name} --server ${url} --token $SLUICE_TOKEN -- 'echo $((1 + 1)); exit 4'`;
  expect(await s.sh(line)).toEqual({ code: 4, stdout: '2\n', stderr: '' });
});

test('sluice exec, as a ProxyCommand, ends a good session with no word', async () => {
  // The server in the workload stands in for an sshd.
  const { SLUICE_SERVER, SLUICE_TOKEN } = s.world.env().env;
  const server = `env SLUICE_SERVER=${SLUICE_SERVER} SLUICE_TOKEN=$(cat token) ${CLI} ssh --stdio ${s.host}`;
  write(s.remote(), 'token', SLUICE_TOKEN);
  const proxy = `ProxyCommand=${CLI} exec ${s.app.name} -i -- sh -c '${server}'`;
  expect(await s.ssh(['-o', proxy, s.host, 'echo good'])).toEqual({ code: 0, stdout: 'good\n', stderr: '' });
});
