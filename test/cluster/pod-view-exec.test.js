// Logs, exec and cp in the Pod view, with unmodified clients, a real API server and the real agent.
import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough } from 'node:stream';
import { CoreV1Api, Exec, KubeConfig } from '@kubernetes/client-node';
import { spawn } from '@lydell/node-pty';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { CHART_NAMESPACE } from '../support/cluster/chart.js';
import {
  aggregate,
  POD_IP,
  pod,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { kubeconfigOf } from '../support/cluster/kubeconfig.js';
import { binding, grant } from '../support/cluster/rbac.js';
import { RULES } from '../support/gateway/manifests.js';
import { expectRefusal } from '../support/gateway/refusals.js';
import { shellTemplate, VIEW } from '../support/gateway/sessions.js';
import { checksum } from '../support/gateway/workload.js';
import { WEBSOCKET_HEADERS } from '../support/net/frames.js';
import { send } from '../support/net/http.js';
import { findProgram, isRunning, run, scratch, start, until, write } from '../support/processes.js';

const NODE = 'private-node';
const COUNT = 'seq 5; until [ -e go ]; do sleep 0.1; done; echo later; sleep 600';
const home = scratch();
const servers = {};
let cluster;
let world;
let shell;
let bounded;
let big;

beforeAll(async () => {
  cluster = await startSluiceCluster(['leaver']);
  await cluster.apply([shellTemplate()]);
  world = await startClusterWorld(cluster, { aggregation: true, cacheSeconds: 0.5, recheckSeconds: 1 });
  const release = await aggregate(world);
  await cluster.apply([binding('tenants', `${release}-caller`, { subjectKind: 'Group' })]);
  servers.aggregated = { server: cluster.url + VIEW, 'certificate-authority-data': btoa(cluster.ca.cert) };
  servers.direct = {
    server: world.gateway.url + VIEW,
    'certificate-authority-data': world.gateway.chart.find('Secret').data['ca.crt'],
    'tls-server-name': `${release}.${CHART_NAMESPACE}.svc`,
  };

  const edit = ({ slice: { metadata }, objects }) =>
    objects.push(pod(metadata.name, metadata.namespace, POD_IP, { nodeName: NODE }));
  shell = await world.addAgent(['sh', '-c', COUNT], { template: 'shell', edit });
  bounded = await world.add({ backends: [shell.workload], edit: (made) => shareAgent(made, shell) });
  const bytes = randomBytes(100 << 20);
  big = { path: write(home, 'big', bytes), hash: checksum(bytes) };
});
afterAll(() => stopAll(world, cluster));

function shareAgent({ secret }, { objects }) {
  secret.data = objects.find(({ kind }) => kind === 'Secret').data;
}

const kubeconfig = (way, user = 'owner') =>
  write(home, `${way}-${user}`, kubeconfigOf(servers[way], { token: cluster.tokens[user] }));
const envOf = (way, user) => ({ HOME: home, PATH: process.env.PATH, KUBECONFIG: kubeconfig(way, user) });

describe.each(['direct', 'aggregated'])('kubectl, on the %s address,', (way) => {
  const kubectl = (args, { user, input } = {}) =>
    run(findProgram('kubectl'), args, { env: envOf(way, user), input });
  const background = (args, user) =>
    world.own(start(findProgram('kubectl'), args, { env: envOf(way, user) }));

  test('follows a log from its tail', async () => {
    const app = await world.addAgent(['sh', '-c', COUNT]);
    await app.workload.waitFor(/^5$/m);
    const logs = background(['logs', '-f', '--tail=2', app.name]);
    await logs.waitFor(/5\n/);
    write(app.workload.workdir, 'go', '');
    await logs.waitFor(/later\n/);
    expect([logs.stdout, logs.stderr]).toEqual(['4\n5\nlater\n', '']);
  });

  test('pipes stdin to its end, and gives the exit code', async () => {
    const args = ['exec', '-i', shell.name, '--', 'sh', '-c', 'cat; echo oops >&2; exit 3'];
    expect(await kubectl(args, { input: 'piped' })).toEqual({
      code: 3,
      stdout: 'piped',
      stderr: 'oops\ncommand terminated with exit code 3\n',
    });
  });

  test('gives a terminal that follows a resize, takes Ctrl-C and ends with the exit code', async () => {
    const args = ['exec', '-it', shell.name, '--', 'env', 'PS1=ready>', 'sh'];
    const terminal = spawn(findProgram('kubectl'), args, { env: envOf(way), cols: 80, rows: 24 });
    onTestFinished(() => terminal.kill());
    const exited = new Promise((resolve) => terminal.onExit(resolve));
    let screen = '';
    terminal.onData((text) => (screen += text));
    const shows = (pattern) => expect.poll(() => screen).toMatch(pattern);

    await shows(/ready>/);
    terminal.write('while :; do stty size; sleep 0.1; done\r');
    await shows(/^24 80\r/m);
    terminal.resize(132, 50);
    await shows(/^50 132\r/m);
    terminal.write('\x03');
    await shows(/\^C[\s\S]*ready>/);
    terminal.write('exit 42\r');
    expect((await exited).exitCode).toBe(42);
  });

  test('copies a binary file of 100 MiB each way', async () => {
    const [there, back] = [join(shell.workload.workdir, way), join(home, `back-${way}`)];
    onTestFinished(() => [there, back].map((path) => rmSync(path, { force: true })));
    const success = { code: 0, stderr: '' };
    expect(await kubectl(['cp', big.path, `${shell.name}:${way}`])).toMatchObject(success);
    expect(await kubectl(['cp', `${shell.name}:${way}`, back])).toMatchObject(success);
    expect([there, back].map((path) => checksum(readFileSync(path)))).toEqual([big.hash, big.hash]);
  });

  test('runs a bounded command where there is no interactive exec', async () => {
    expect(await kubectl(['exec', bounded.name, '--', 'sh', '-c', 'echo hi; exit 3'])).toMatchObject({
      code: 3,
      stdout: 'hi\n',
    });
  });

  test.each([
    ['from', (local) => [`${bounded.name}:binary`, local]],
    ['to', () => [write(home, 'small', 'text'), `${bounded.name}:small`]],
  ])('fails to copy %s such a container, and names the annotation', async (_name, paths) => {
    // One bad byte leaves an archive that still looks whole.
    write(shell.workload.workdir, 'binary', Buffer.from('a\xffb', 'latin1'));
    const { code, stderr } = await kubectl(['cp', ...paths(join(home, 'damaged'))]);
    expect([code, stderr]).toEqual([1, expect.stringMatching(/kubectl cp.*sluice.dev\/interactive/)]);
  });

  test.each([
    ['nobody', ['logs'], /Forbidden.*"nobody" cannot get .*instances/],
    ['reader', ['exec', '--', 'touch', 'forbidden'], /Forbidden.*"reader" cannot create instances\/exec/],
  ])('tells %s which right is missing', async (user, [verb, ...rest], message) => {
    const { code, stderr } = await kubectl([verb, shell.name, ...rest], { user });
    expect([code, stderr]).toEqual([1, expect.stringMatching(message)]);
    expect(existsSync(join(shell.workload.workdir, 'forbidden'))).toBe(false);
  });

  test('loses its shell, and the shell its process, when the right is revoked', async () => {
    const [role, roleBinding] = grant('leaver', RULES.owner);
    await cluster.apply([role, roleBinding]);
    await until(
      async () => (await kubectl(['exec', shell.name, '--', 'true'], { user: 'leaver' })).code === 0,
    );
    const session = background(
      ['exec', '-i', shell.name, '--', 'sh', '-c', 'echo $$; exec sleep 600'],
      'leaver',
    );
    const [pid] = await session.waitFor(/^\d+$/m);
    await cluster.remove(roleBinding);
    expect([await session.exited, session.stderr]).toEqual([1, expect.stringMatching(/"leaver" cannot/)]);
    await expect.poll(() => isRunning(Number(pid))).toBe(false);
  });
});

test('no answer holds the real Pod’s name, node or address', async () => {
  const gone = await world.add({ template: 'shell' });
  await gone.workload.stop();
  const commands = [shell, gone].flatMap(({ name }) => [
    ['logs', name],
    ['exec', name, '--', 'echo', 'hi'],
  ]);
  const results = [];
  // At this level kubectl prints every header and body.
  for (const args of commands)
    results.push(await run(findProgram('kubectl'), ['-v=9', ...args], { env: envOf('direct') }));
  expect(results.map(({ code }) => code)).toEqual([0, 0, 1, 1]);
  const printed = results.map(({ stdout, stderr }) => stdout + stderr).join('');
  expect(printed).toContain('containerStatuses');
  for (const secret of [`${shell.name}-0`, `${gone.name}-0`, NODE, POD_IP])
    expect(printed).not.toContain(secret);
});

test('the official JavaScript client reads a log and runs a command', async () => {
  const config = new KubeConfig();
  config.loadFromFile(kubeconfig('aggregated'));
  const pods = config.makeApiClient(CoreV1Api);
  expect(await pods.readNamespacedPodLog({ namespace: 'default', name: shell.name, tailLines: 2 })).toBe(
    '4\n5\n',
  );

  const [stdin, stdout] = [new PassThrough().end('piped'), new PassThrough()];
  const argv = ['sh', '-c', 'cat; exit 3'];
  const status = await new Promise((resolve, reject) =>
    new Exec(config)
      .exec('default', shell.name, 'main', argv, stdout, null, stdin, false, resolve)
      .catch(reject),
  );
  expect([`${stdout.read()}`, status.details.causes[0].message]).toEqual(['piped', '3']);
});

test('the official Python client reads a log and runs a command', async () => {
  const program = `
import json, sys
from kubernetes import client, config, stream
config.load_kube_config()
pods, name = client.CoreV1Api(), sys.argv[1]
log = pods.read_namespaced_pod_log(name, "default", tail_lines=2)
session = stream.stream(pods.connect_get_namespaced_pod_exec, name, "default", _preload_content=False,
    command=["sh", "-c", "read line; echo got $line; exit 3"], stdin=True, stdout=True, stderr=True, tty=False)
session.write_stdin("piped\\n")
session.run_forever(timeout=20)
print(json.dumps([log, session.read_stdout(), session.returncode]))`;
  // Debian's own, which sees the package python3-kubernetes.
  const { stdout, stderr } = await run('/usr/bin/python3', ['-c', program, shell.name], {
    env: envOf('aggregated'),
  });
  expect(stdout, stderr).toBe('["4\\n5\\n", "got piped\\n", 3]\n');
});

describe('on the apiserver transport', () => {
  let call;
  beforeAll(async () => {
    const { url } = await world.addGateway({ aggregation: false, kubernetes: { transport: 'apiserver' } });
    call = (rest, headers) => send(url, shell.at(rest), { token: cluster.tokens.owner, headers });
  });

  test('interactive exec is a 501 that names it', async () => {
    const answer = await call('/components/main/exec?command=sh', WEBSOCKET_HEADERS);
    expectRefusal(answer, 501, 'relay', /interactive exec.*transport: direct/);
  });

  test('picking a replica is a 501 that names it', async () => {
    const answer = await call('/components/main/log', { 'Sluice-Replica': '0123456789' });
    expectRefusal(answer, 501, 'relay', /Sluice-Replica.*transport: direct/);
  });
});
