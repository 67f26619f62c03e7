import { existsSync, mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { FILES_RULES } from '../../support/agent/files.js';
import { makeToken, revokeToken, tokenSettings } from '../../support/gateway/tokens.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { as, failed, idIn, mcpForTest, sandboxTemplate, useMcp, versionIn } from '../../support/mcp.js';
import { freePort, isRunning, startSluice, until, write } from '../../support/processes.js';

const APP = `console.log('listening');
require('http').createServer((_, answer) => answer.end(String(require(process.cwd() + '/sum.cjs')(2, 3))))
  .listen(process.argv[1], '127.0.0.1')`;

const world = useFilesWorld({ tokens: tokenSettings() }, FILES_RULES);
let app;
const mcp = useMcp(world, async () => {
  await world.apply([sandboxTemplate()]);
  const tcpPort = await freePort();
  app = await world.addAgent([process.execPath, '-e', APP, `${tcpPort}`], { template: 'sandbox', tcpPort });
  return app.name;
});
const run = (command, more) => mcp.call('run_command', { command, ...more });

let sleepers = 0;
/** A command that runs until it is ended, and a wait for its process id. */
function sleeper() {
  const file = join(app.workload.workdir, `pid-${++sleepers}`);
  const pid = () => until(() => existsSync(file) && Number(readFileSync(file, 'utf8')));
  return { command: `echo begun; echo $$ > ${file}; exec sleep 600`, pid };
}
const ended = (pid) => expect.poll(() => isRunning(pid)).toBe(false);

async function withToken() {
  const { id } = await makeToken(world, { name: app.name });
  return { id, agent: await mcpForTest([app.name], as(world, id)) };
}

test('with only a token for one instance, the official client mends a failing test and calls the app', async () => {
  const { agent } = await withToken();
  const check = `console.log('passed\\n'.repeat(100000)); const sum = require('./sum.cjs')(2, 3);
    if (sum !== 5) { console.log('expected 5, got', sum); process.exitCode = 1; }`;
  await agent.call('write_file', { path: 'test.cjs', content: check });
  const first = await agent.call('write_file', {
    path: 'sum.cjs',
    content: 'module.exports = (a, b) => a - b',
  });
  const runTest = () => agent.call('run_command', { argv: [process.execPath, 'test.cjs'] });
  expect(await runTest()).toEqual({
    isError: false,
    head: expect.stringMatching(/^Exit code 1\.\nThe first \d+ bytes were cut\.$/),
    body: expect.stringMatching(/expected 5, got -1\n$/),
  });
  const mended = { path: 'sum.cjs', content: 'module.exports = (a, b) => a + b', version: versionIn(first) };
  await agent.call('write_file', mended);
  expect((await runTest()).head).toMatch(/^Exit code 0/);
  expect(await agent.call('call_app')).toMatchObject({ head: expect.stringMatching(/^HTTP 200/), body: '5' });
});

test('when the token ends, a waiting command gives its output so far and says what to do', async () => {
  const { id, agent } = await withToken();
  const { command, pid } = sleeper();
  const result = agent.call('run_command', { command });
  await pid();
  await revokeToken(world, id);
  expect(await result).toMatchObject({ ...failed(/token has been revoked/), body: 'begun\n' });
  expect(await agent.call('list_files')).toMatchObject(failed(/revoked \(401\)\n.*new credential/));
});

describe('run_command', () => {
  test('gives stdout and stderr, and a failure is no error', async () => {
    const { body, ...rest } = await run('echo out; echo err >&2; exit 3');
    expect([rest, body.split('\n').sort()]).toEqual([
      { head: 'Exit code 3.', isError: false },
      ['', 'err', 'out'],
    ]);
  });

  test('cuts between characters, and counts what it cut', async () => {
    write(app.workload.workdir, 'euros', '€'.repeat(200_000));
    expect(await run('cat euros')).toMatchObject({
      head: `Exit code 0.\nThe first ${600_000 - 32_766} bytes were cut.`,
      body: '€'.repeat(32_766 / 3),
    });
  });

  test('says when output was not UTF-8', async () => {
    expect((await run("printf 'a\\377'")).head).toMatch(/not UTF-8/);
  });

  test('lets no shell read argv', async () => {
    expect((await mcp.call('run_command', { argv: ['echo', '$HOME; x'] })).body).toBe('$HOME; x\n');
  });

  test('runs in workdir', async () => {
    mkdirSync(join(app.workload.workdir, 'sub'));
    expect((await run('pwd', { workdir: 'sub' })).body).toMatch(/\/sub\n$/);
  });

  test.each([
    [{}, /either command or argv/],
    [{ command: 'true', argv: ['true'] }, /either command or argv/],
    [{ command: 'true', cwd: 'sub' }, /cwd/],
    [{ command: 'true', workdir: '..' }, /workdir/],
  ])('with %j is an error that says why', async (input, message) => {
    expect(await mcp.call('run_command', input)).toMatchObject(failed(message));
  });

  test('ends the command at its time limit, and gives the output so far', async () => {
    const { command, pid } = sleeper();
    expect(await run(command, { timeoutSeconds: 1 })).toMatchObject({
      head: 'Timed out after 1 s.',
      body: 'begun\n',
    });
    await ended(await pid());
  });

  test('ends the command when the call is canceled', async () => {
    const { command, pid } = sleeper();
    const cancel = new AbortController();
    mcp.call('run_command', { command }, { signal: cancel.signal }).catch(() => {});
    const running = await pid();
    cancel.abort();
    await ended(running);
  });
});

test.each([
  ['stdin closes', ({ child }) => child.stdin.end()],
  ['it gets SIGTERM', ({ child }) => child.kill('SIGTERM')],
  ['stdout closes', ({ child }, ask) => child.stdout.destroy() && ask('list_commands', {})],
])('when %s, the server exits and ends a waiting command, but not a long one', async (_, leave) => {
  const server = startSluice(['mcp', app.name], world.env());
  let id = 0;
  const ask = (name, input) => {
    const request = { jsonrpc: '2.0', id: ++id, method: 'tools/call', params: { name, arguments: input } };
    server.child.stdin.write(`${JSON.stringify(request)}\n`);
  };
  const [long, waiting] = [sleeper(), sleeper()];
  ask('start_command', { command: long.command });
  ask('run_command', { command: waiting.command });
  await server.waitFor(/Started/);
  const pids = [await long.pid(), await waiting.pid()];
  leave(server, ask);
  expect(await server.exited).toBe(0);
  await ended(pids[1]);
  expect(isRunning(pids[0])).toBe(true);
});

describe('a long command', () => {
  const start = async (command) => idIn(await mcp.call('start_command', { command }));

  test('gives the end of its output and its exit code, after a wait', async () => {
    const id = await start('seq 100000; exit 2');
    expect(await mcp.call('read_command', { id, waitSeconds: 50 })).toEqual({
      isError: false,
      head: `Exit code 2.\nThe first ${588_895 - 32_768} bytes were cut.`,
      body: expect.stringMatching(/\n100000\n$/),
    });
  });

  test('is read on from where the last read ended, even inside a character', async () => {
    const id = await start("printf 'a\\342\\202'; until [ -e go ]; do sleep 0.05; done; printf '\\254b'");
    const first = await until(() => mcp.call('read_command', { id }).then((read) => read.body && read));
    write(app.workload.workdir, 'go', '');
    const from = Number(/from=(\d+)/.exec(first.head)[1]);
    const second = await mcp.call('read_command', { id, from, waitSeconds: 50 });
    expect([first.body, second.body]).toEqual(['a', '€b']);
  });

  test('is listed, after those that have ended', async () => {
    const id = await start('sleep 601');
    await run('true');
    expect((await mcp.call('list_commands')).body).toMatch(new RegExp(`${id}\t.*running.*sleep 601.*\n$`));
  });

  test('is ended by stop_command', async () => {
    const { command, pid } = sleeper();
    const id = await start(command);
    const running = await pid();
    expect((await mcp.call('stop_command', { id })).head).toBe('Stopped.');
    await ended(running);
  });

  test('that is unknown is an error', async () => {
    expect(await mcp.call('read_command', { id: '0'.repeat(12) })).toMatchObject(failed(/no command/));
  });
});

test("read_log gives the app's output", async () => {
  await expect.poll(async () => (await mcp.call('read_log')).body).toContain('listening\n');
});

test("read_log gives the client's own message when it cannot", async () => {
  expect(await mcp.call('read_log', { previous: true })).toMatchObject(
    failed(/only a Pod has a previous log/),
  );
});
