import { beforeAll, describe, expect, test } from 'vitest';
import { template } from '../support/gateway/manifests.js';
import { expectCommandError } from '../support/gateway/refusals.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { freePort, isRunning, startSluice } from '../support/processes.js';

const world = useFilesWorld();
let app;
beforeAll(async () => {
  app = await world.addAgent(['true']);
});

test('runs on the synced files, with the command’s output and exit code', async () => {
  await app.workload.post('/sync', { files: [{ path: 'a.txt', content: 'synced' }], sourceRevision: 1 });
  const result = await world.sluice('exec', app.name, '--', 'sh', '-c', 'cat a.txt; echo oops >&2; exit 42');
  expect(result).toEqual({ code: 42, stdout: 'synced', stderr: 'oops\n' });
});

describe('with an agent that reports a failure with exit code 0', () => {
  const source = { sourceRevision: 7, sourceDigest: 'b'.repeat(64) };
  let sent = '';
  let result;
  beforeAll(async () => {
    const { name, workload } = await world.add();
    workload.handle = (request, response) => {
      request.on('data', (chunk) => (sent += chunk));
      request.on('end', () =>
        response.end(JSON.stringify(request.url === '/status' ? source : { state: 'failed', exitCode: 0 })),
      );
    };
    result = await world.sluice('exec', name, '--', 'true');
  });

  test('sends the source that the process verb reports', () => {
    expect(JSON.parse(sent)).toMatchObject(source);
  });

  test('never takes the failure for success', () => expect(result.code).toBe(1));
});

describe('with a command that prints without end', () => {
  let result;
  beforeAll(async () => {
    result = await world.sluice('exec', app.name, '--timeout', '1', '--', 'yes');
  });

  test('says that the output was cut', () => {
    expect(result.stdout.length).toBe(262_144);
    expect(result.stderr).toMatch(/output was cut/);
  });

  test('then says that time ran out, and exits with 124', () => {
    expect([result.code, result.stderr]).toEqual([
      124,
      expect.stringMatching(/output was cut.*\n.*timed out/),
    ]);
  });
});

describe('cancels the command', () => {
  const script = ['--', 'sh', '-c', 'while :; do echo $$ >&2; sleep 0.1; done'];

  test('on Ctrl-C, having printed its output as it came', async () => {
    const exec = startSluice(['exec', app.name, '--', 'sh', '-c', 'echo $$; exec sleep 100'], world.env());
    const [pid] = await exec.waitFor(/^\d+/);
    expect(await exec.stop('SIGINT')).toBe(130);
    expect(isRunning(Number(pid))).toBe(false);
  });

  test('when its reader leaves', async () => {
    const piped = startSluice(['exec', app.name, ...script], world.env());
    const [first] = await piped.waitFor(/^\d+/);
    piped.child.stderr.destroy();
    expect([await piped.exited, isRunning(Number(first))]).toEqual([130, false]);
  });

  test('on a Ctrl-C while the gateway is away', async () => {
    const listen = { port: await freePort() };
    const gateway = await world.addGateway({ listen });
    const exec = startSluice(['exec', app.name, ...script], world.env({ SLUICE_SERVER: gateway.url }));
    const [second] = await exec.waitFor(/^\d+/);
    await gateway.stop('SIGKILL');
    exec.child.kill('SIGINT');
    await world.addGateway({ listen });
    expect([await exec.exited, isRunning(Number(second))]).toEqual([130, false]);
  });
});

test('a choice of components is a one-line error that lists them', async () => {
  const twins = template('twins');
  twins.spec.dataPlane.components.other = twins.spec.dataPlane.components.main;
  await world.apply([twins]);
  const { name } = await world.add({ template: 'twins' });
  expectCommandError(await world.sluice('exec', name, '--', 'true'), /-c: main, other/);
});

test('a command’s flag without "--" is a one-line error', async () => {
  expectCommandError(await world.sluice('exec', app.name, 'node', '-V'), /unknown option '-V'/);
});

test('passes an empty argument', async () => {
  expect((await world.sluice('exec', app.name, '--', 'printf', '[%s]', '')).stdout).toBe('[]');
});

test('warns of output that is not UTF-8', async () => {
  expect(await world.sluice('exec', app.name, '--', 'printf', 'a\\377')).toEqual({
    code: 0,
    stdout: 'a\ufffd',
    stderr: expect.stringMatching(/^warning: .*not UTF-8/),
  });
});

test('says to sync first when the agent requires a revision', async () => {
  const { name, workload } = await world.add();
  workload.handle = (request, response) =>
    request.url === '/status'
      ? response.end('{}')
      : response.writeHead(400).end('source revision is required\n');
  expectCommandError(await world.sluice('exec', name, '--', 'true'), /call "sync" with a sourceRevision/);
});
