import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startFilesWorld } from '../support/files-world.js';
import { openRaw } from '../support/http.js';
import { template } from '../support/manifests.js';
import { freePort, isRunning, runSluice, startSluice, write } from '../support/processes.js';
import { startTcp } from '../support/tcp.js';

let world;
let app;
beforeAll(async () => {
  world = await startFilesWorld();
  app = await world.addAgent(['seq', '5'], { tcpPort: (await startTcp(world)).port });
});
afterAll(() => world.stop());

const sluice = (...args) => runSluice(args, world.env());

test('describe shows the index, in either address form', async () => {
  expect((await sluice('describe', app.name)).stdout).toMatch(/^main +exec +POST +maxTimeoutSeconds=120/m);
  const { stdout } = await sluice(
    'describe',
    `instances/${app.name}`,
    '--workspace',
    'default',
    '-o',
    'json',
  );
  expect(JSON.parse(stdout)).toMatchObject({ name: app.name, template: 'app' });
});

test('without a server, the kubeconfig is used', async () => {
  const kubeconfig = write(world.folder, 'kubeconfig', {
    'current-context': 'broken',
    contexts: [{ name: 'good', context: { cluster: 'c', user: 'u' } }],
    clusters: [{ name: 'c', cluster: { server: world.gateway.url, 'insecure-skip-tls-verify': true } }],
    users: [{ name: 'u', user: { tokenFile: 'owner.token' } }],
  });
  const result = await runSluice(['logs', app.name, '--tail', '2', '--context', 'good'], {
    env: { KUBECONFIG: kubeconfig },
  });
  expect(result).toEqual({ code: 0, stdout: '4\n5\n', stderr: '' });
});

test('errors are one line and a non-zero exit', async () => {
  const twins = template('twins');
  twins.spec.dataPlane.components.other = twins.spec.dataPlane.components.main;
  await world.apply([twins]);
  const { name } = await world.add({ template: 'twins' });
  for (const [args, cause] of [
    [['logs', 'absent'], /not found \(404\)/],
    [['logs', name, '--token', 'guess'], /401/],
    [['logs', name, '--tail', 'x'], /whole number/],
    [['logs', name, '--folow'], /--follow/],
    [['logs', name, '--server', `http://127.0.0.1:${await freePort()}`], /ECONNREFUSED/],
    [['exec', name, '--', 'true'], /-c: main, other/],
    [['exec', name, 'node', '-V'], /unknown option '-V'/],
    [['call', name, 'proxy', '-X', 'CONNECT'], /switch of protocols/],
    [['call', name, 'nope'], /it offers status, proxy/],
    [['call', name, 'api', '-X', 'put'], /GET, POST \(405\)/],
    [['port-forward', name, '--verb', 'proxy', '0'], /not a TCP verb/],
  ]) {
    const { code, stderr } = await sluice(...args);
    expect([code, stderr]).toEqual([1, expect.stringMatching(/^error: .*\n$/)]);
    expect(stderr).toMatch(cause);
  }
});

test('call syncs, and exec runs at that revision and exits with the command’s code', async () => {
  const body = JSON.stringify({ files: [{ path: 'a.txt', content: 'synced' }], sourceRevision: 1 });
  expect(
    (await runSluice(['call', app.name, 'sync', '-d', '@-'], { ...world.env(), input: body })).stdout,
  ).toContain('"Synced"');
  const result = await sluice('exec', app.name, '--', 'sh', '-c', 'cat a.txt; echo oops >&2; exit 42');
  expect(result).toEqual({ code: 42, stdout: 'synced', stderr: 'oops\n' });
});

test('exec sends the source that the process verb reports, and never takes a failure for success', async () => {
  const { name, workload } = await world.add();
  const source = { sourceRevision: 7, sourceDigest: 'b'.repeat(64) };
  let sent = '';
  workload.handle = (request, response) => {
    request.on('data', (chunk) => (sent += chunk));
    request.on('end', () =>
      response.end(JSON.stringify(request.url === '/status' ? source : { state: 'failed', exitCode: 0 })),
    );
  };
  expect((await sluice('exec', name, '--', 'true')).code).toBe(1);
  expect(JSON.parse(sent)).toMatchObject(source);
});

test('exec says when output was cut or time ran out', async () => {
  const { code, stdout, stderr } = await sluice('exec', app.name, '--timeout', '1', '--', 'yes');
  expect([code, stdout.length]).toEqual([124, 262_144]);
  expect(stderr).toMatch(/output was cut.*\n.*timed out/);
});

test('exec prints output as it comes, and cancels on Ctrl-C', async () => {
  const exec = startSluice(['exec', app.name, '--', 'sh', '-c', 'echo $$; exec sleep 100'], world.env());
  const [pid] = await exec.waitFor(/^\d+/);
  expect(await exec.stop('SIGINT')).toBe(130);
  expect(isRunning(Number(pid))).toBe(false);
});

test('exec cancels when its reader leaves, and on a Ctrl-C while the gateway is away', async () => {
  const script = ['--', 'sh', '-c', 'while :; do echo $$ >&2; sleep 0.1; done'];
  const piped = startSluice(['exec', app.name, ...script], world.env());
  const [first] = await piped.waitFor(/^\d+/);
  piped.child.stderr.destroy();
  expect([await piped.exited, isRunning(Number(first))]).toEqual([130, false]);

  const listen = { port: await freePort() };
  const gateway = await world.addGateway({ listen });
  const exec = startSluice(['exec', app.name, ...script], world.env({ SLUICE_SERVER: gateway.url }));
  const [second] = await exec.waitFor(/^\d+/);
  await gateway.stop('SIGKILL');
  exec.child.kill('SIGINT');
  await world.addGateway({ listen });
  expect([await exec.exited, isRunning(Number(second))]).toEqual([130, false]);
});

test('port-forward carries many connections at once, with half-close', async () => {
  const forward = startSluice(['port-forward', app.name, '0'], world.env());
  const [, port] = await forward.waitFor(/127\.0\.0\.1:(\d+)/);
  const sockets = await Promise.all(Array.from({ length: 30 }, () => openRaw(port)));
  for (const [index, socket] of sockets.entries()) socket.end(`hello ${index}`);
  await Promise.all(sockets.map(({ ended }) => ended));
  expect(sockets.map(({ received }) => received)).toEqual(sockets.map((_, index) => `hello ${index}`));
  expect([await forward.stop(), forward.stderr]).toEqual([0, '']);
});

test('logs -f goes through a restart of the gateway with no line lost or repeated', async () => {
  const counter = await world.addAgent([
    process.execPath,
    '-e',
    'let n = 0; setInterval(() => console.log(++n), 2)',
  ]);
  const listen = { port: await freePort() };
  const first = await world.addGateway({ listen });
  const logs = startSluice(['logs', counter.name, '-f'], world.env({ SLUICE_SERVER: first.url }));
  await logs.waitFor(/^50$/m);
  await first.stop('SIGKILL');
  await sleep(300);
  const atTheCut = logs.stdout.length;
  await world.addGateway({ listen });
  await expect.poll(() => logs.stdout.length).toBeGreaterThan(atTheCut + 2000);
  await logs.stop();
  const lines = logs.stdout.split('\n').slice(0, -1).map(Number);
  expect(lines).toEqual(lines.map((_, index) => index + 1));
  expect(logs.stderr).toBe('');
});
