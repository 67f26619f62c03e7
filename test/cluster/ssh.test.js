// OpenSSH's programs, and Pods whose image is only BusyBox: as it is, and with the agent put in.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startCluster } from '../support/cluster/cluster.js';
import { stopAll } from '../support/cluster/cluster-world.js';
import {
  deployment,
  exampleValues,
  grantIn,
  inject,
  NAMESPACE,
  prepareNamespace,
  readyPods,
  rulesFor,
  startWorkloadsGateway,
  webContainer,
} from '../support/cluster/workloads.js';
import { busyboxImage, sluiceImage } from '../support/kubelet/images.js';
import { send } from '../support/net/http.js';
import { freePort, scratch, until, write } from '../support/processes.js';
import { sshForTests } from '../support/ssh.js';

const NAMES = ['plain', 'sandbox'];
const hostOf = (name) => `${name}.${NAMESPACE}.sluice`;
let cluster;
let gateway;
let s;

beforeAll(async () => {
  const images = { busybox: busyboxImage(), sluice: sluiceImage() };
  cluster = await startCluster(['alice', 'plain', 'sandbox'], { images });
  await prepareNamespace(cluster);
  const files = { apiGroups: ['apps'], resources: ['deployments/files'], verbs: ['get', 'create'] };
  await cluster.apply([
    deployment('plain', [webContainer('plain')]),
    deployment('sandbox', [{ ...webContainer('sandbox'), workingDir: '/tmp' }], { replicas: 0 }),
    ...grantIn('alice', [...rulesFor(), files]),
    ...NAMES.flatMap((user) => grantIn(user, rulesFor())),
  ]);
  await inject(cluster, 'sandbox', 'app');
  const { kinds } = exampleValues('with-agent.yaml').config;
  gateway = await startWorkloadsGateway(cluster, { kinds, recheckSeconds: 1, cacheSeconds: 1 });
  const ca = write(scratch(), 'ca.crt', cluster.ca.cert);
  const envOf = (user = 'alice') => ({ ...process.env, SLUICE_TOKEN: cluster.tokens[user] });
  s = await sshForTests(envOf, ['--server', gateway.url, '--certificate-authority', ca]);
  await Promise.all(NAMES.map((name) => readyPods(cluster, name)));
  await until(
    async () => (await gateway.call('alice', 'deployments/sandbox/process?component=app')).status === 200,
  );
});
afterAll(() => stopAll(gateway, cluster));

async function startForward(host, options) {
  const port = await freePort();
  const ssh = s.start('ssh', ['-L', `127.0.0.1:${port}:localhost:9000`, host, 'echo ready; cat'], options);
  await ssh.waitFor(/ready/);
  return Object.assign(ssh, { port });
}

describe.each(NAMES)('in %s', (name) => {
  const host = hostOf(name);

  test('a command passes any bytes, its stderr, its variables and its code', async () => {
    const [cwd, bytes] = [scratch(), randomBytes(2_000_000)];
    write(cwd, 'in', bytes);
    const result = await s.sh(`$SSH -o SetEnv=WORD=hello ${host} 'cat; echo $WORD >&2; exit 3' < in > out`, {
      cwd,
    });
    expect(result).toEqual({ code: 3, stdout: '', stderr: 'hello\n' });
    expect(readFileSync(join(cwd, 'out')).equals(bytes)).toBe(true);
  });

  test('a shell has a terminal', async () => {
    const ssh = s.start('ssh', ['-tt', '-o', 'SetEnv=TERM=vt220', host]);
    ssh.child.stdin.write('echo "$TERM $(stty size)"; exit 5\r');
    expect(await ssh.exited).toBe(5);
    expect(ssh.stdout).toContain('vt220 24 80\r\n');
    expect(ssh.stdout).not.toContain('_s=');
  });

  test('-L reaches a server that listens only on loopback', async () => {
    const { port } = await startForward(host);
    expect((await send(`http://127.0.0.1:${port}`, '/')).text).toBe('inside\n');
  });

  test('ssh leaving ends its command, and not a server in the background', async () => {
    const ssh = s.start('ssh', [
      host,
      'sleep 701 >/dev/null 2>&1 & sh -c "echo ready; exec sleep 702"; true',
    ]);
    await ssh.waitFor(/ready/);
    await ssh.stop('SIGKILL');
    const sleepers = async () => (await s.ssh([host, 'ps'])).stdout.match(/sleep 70\d/g);
    await expect.poll(sleepers, { timeout: 10_000 }).toEqual(['sleep 701']);
  });

  test('revoking the right to exec ends the session and its forwards', async () => {
    const ssh = await startForward(host, { user: name });
    const tunnels = () => gateway.metric('sluice_open_streams', 'type="tunnel"');
    await until(async () => (await tunnels()) === 0);
    const socket = connect(ssh.port, '127.0.0.1')
      .on('error', () => {})
      .resume();
    const closed = once(socket, 'close');
    await until(tunnels);
    await cluster.apply(grantIn(name, rulesFor(['portforward'])));
    expect(await ssh.exited).toBe(255);
    await closed;
    expect(ssh.stderr).toMatch(/sluice: a connection ended: .*loopback needs exec/);
    expect(ssh.stderr).toMatch(/^sluice: (?!a connection).*cannot create deployments\/exec/m);
  });
});

test('scp copies a file both ways with the agent', async () => {
  const [cwd, bytes] = [scratch(), randomBytes(2_000_000)];
  write(cwd, 'file', bytes);
  expect(await s.scp(['file', `${hostOf('sandbox')}:`], { cwd })).toMatchObject({ stderr: '' });
  await s.scp([`${hostOf('sandbox')}:file`, 'back'], { cwd });
  expect(readFileSync(join(cwd, 'back')).equals(bytes)).toBe(true);
});

test('scp says that it needs the agent', async () => {
  const { stderr } = await s.scp([`${hostOf('plain')}:file`, scratch()]);
  expect(stderr).toMatch(/^sluice: files need the agent/);
});
