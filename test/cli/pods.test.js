import { describe, expect, test } from 'vitest';
import { expectCommandError } from '../support/gateway/refusals.js';
import { container, pod, startScriptedPods } from '../support/gateway/scripted-pods.js';
import { openRaw } from '../support/net/http.js';
import { freePort, until } from '../support/processes.js';

const AGENT = { components: { main: { verbs: { log: { methods: ['GET'] } } } } };

test.each([
  [[], 'log?cursor=&component=main'],
  [['-c', 'main'], 'log?cursor=&component=main'],
  [['-c', 'db'], 'log?container=db'],
  [['--container', 'main'], 'log?container=main'],
  [['--previous'], 'log?previous=true'],
])('beside the agent, logs %j calls %s', async (flags, call) => {
  const gateway = await startScriptedPods(AGENT);
  await gateway.sluice('logs', 'shop', ...flags);
  expect(gateway.calls).toEqual([call]);
});

test('the agent is called by the id of a Pod that is named', async () => {
  const gateway = await startScriptedPods(AGENT);
  gateway.onCall = (request, response) => response.end(request.headers['sluice-replica']);
  expect((await gateway.sluice('logs', 'shop', '--replica', 'a')).stdout).toBe('id-a');
});

test.each([
  ['sync . shop', {}, /"sync" needs the agent/],
  ['exec shop --workdir src -- ls', {}, /working directory needs the agent/],
  ['call shop proxy --component app', {}, /takes no container/],
  ['logs shop --previous', { verbs: {}, ...AGENT }, /only a Pod has a previous log/],
  ['port-forward shop 0:80', { verbs: { portforward: { tcp: true } } }, /one fixed port/],
  ['port-forward shop 0', {}, /declares no port/],
  ['port-forward shop 80:0', {}, /REMOTE must be/],
  ['port-forward shop 80:', {}, /REMOTE must be/],
  ['port-forward shop 80:70000', {}, /up to 65535/],
])('%s is a one-line error', async (command, index, cause) => {
  const gateway = await startScriptedPods(index);
  gateway.onCall = (_request, response) => response.writeHead(404, { 'Sluice-Error': 'contract' }).end();
  expectCommandError(await gateway.sluice(...command.split(' ')), cause);
});

test('Ctrl-C in exec says that the command may go on', async () => {
  const gateway = await startScriptedPods();
  gateway.onSocket = (webSocket) => webSocket.send(Buffer.from('\x01started'));
  const exec = gateway.start('exec', 'shop', '--', 'sleep');
  await exec.waitFor(/started/);
  expect([await exec.stop(), exec.stderr]).toEqual([130, expect.stringContaining('may still be running')]);
});

describe('port-forward', () => {
  const podWith = (...ports) =>
    pod('a', [container('db', { ports: [{ name: 'sql', port: 5432 }] }), container('app', { ports })]);

  /** Gives the remote port that is printed, the one that a connection asks for, and stderr. */
  async function forward(gateway, ports) {
    gateway.onSocket ??= () => {};
    const program = gateway.start('port-forward', 'shop', ports);
    const [, local, remote] = await program.waitFor(/^Forwarding from 127\.0\.0\.1:(\d+) -> (\d+)\n$/);
    const socket = await openRaw(local);
    const call = await until(() => gateway.calls.find((each) => each.includes('ports=')));
    socket.destroy();
    expect(call).toBe(`portforward?ports=${remote}`);
    return { remote: Number(remote), stderr: program.stderr };
  }

  test.each([
    [':9', [], 9],
    ['0:sql', [], 5432],
    ['0', [{ port: 81 }, { name: 'http', port: 80 }], 80],
    ['0', [{ port: 81 }], 81],
  ])('%s with the ports %j leads to %d', async (ports, declared, remote) => {
    const gateway = await startScriptedPods({ pods: [podWith(...declared)] });
    expect(await forward(gateway, ports)).toEqual({ remote, stderr: '' });
  });

  test('a single port is the remote one too, if the Pod declares it', async () => {
    const port = await freePort();
    const gateway = await startScriptedPods({ pods: [podWith({ name: 'http', port: 80 }, { port })] });
    expect(await forward(gateway, `${port}`)).toEqual({ remote: port, stderr: '' });
  });

  test('a single port that the Pod does not declare leads to the default one, and says so', async () => {
    const gateway = await startScriptedPods({ pods: [podWith({ port: 80 })] });
    expect((await forward(gateway, `${await freePort()}`)).stderr).toContain('default port 80 is used');
  });

  test("a port's name is looked up after a wake", async () => {
    const gateway = await startScriptedPods({ state: 'suspended', pods: [] });
    gateway.onSocket = () => Object.assign(gateway.index, { state: 'running', pods: [podWith()] });
    expect((await forward(gateway, ':sql')).remote).toBe(5432);
  });

  test('an unknown name is an error that lists the ports', async () => {
    const gateway = await startScriptedPods({ pods: [podWith({ port: 80 })] });
    expectCommandError(await gateway.sluice('port-forward', 'shop', ':web'), /declares 80, 5432 \(sql\)/);
  });
});

describe('describe', () => {
  const waiting = container('app', { state: 'waiting', reason: 'ErrImagePull', message: 'no such\nimage' });
  const pods = [pod('a', [waiting]), pod('b', [], { message: 'no node has room', default: false })];

  test('says why each Pod does not start', async () => {
    const { stdout } = await (await startScriptedPods({ pods })).sluice('describe', 'shop');
    expect(stdout).toMatch(
      /^a +app +waiting: ErrImagePull .*\n\na, container app: no such image\nb: no node has room\n$/m,
    );
  });

  test("--replica takes a Pod's name", async () => {
    const { stdout } = await (await startScriptedPods({ pods })).sluice('describe', 'shop', '--replica', 'b');
    expect(stdout.match(/id-\w/g)).toEqual(['id-b']);
  });
});
