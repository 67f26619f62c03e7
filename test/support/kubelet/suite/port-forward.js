import { randomBytes } from 'node:crypto';
import { expect, onTestFinished, test } from 'vitest';
import { send } from '../../net/http.js';
import { findProgram, start } from '../../processes.js';
import { NAMESPACE, PORTS } from './workloads.js';

const [DATA, ERROR] = [0, 1];
const PORT_BYTES = 2;

export function portForwardTests({ channels, cluster, logged, pod, wait }) {
  async function open(port) {
    await logged('main', 'servers', 'serving');
    const session = await channels(`/pods/main/portforward?ports=${port}`, 'v4.channel.k8s.io');
    onTestFinished(() => session.socket.terminate());
    await wait(() => session.bytes(ERROR).length > 0);
    return session;
  }
  async function allOf(session, channel) {
    await session.socket.closed;
    return session.bytes(channel).subarray(PORT_BYTES).toString();
  }

  test('begins each channel with the port, low byte first', async () => {
    const { socket } = await open(PORTS.http);
    expect(socket.messages.map((message) => [message[0], message.readUInt16LE(1)])).toEqual([
      [DATA, PORTS.http],
      [ERROR, PORTS.http],
    ]);
  });

  test('reaches a port that listens only on loopback', async () => {
    const session = await open(PORTS.http);
    session.send(DATA, 'GET / HTTP/1.0\r\n\r\n');
    expect(await allOf(session, DATA)).toMatch(/\r\n\r\nhello\n$/);
  });

  test('gives what a server says first, and closes after it does', async () => {
    expect(await allOf(await open(PORTS.greeting), DATA)).toBe('welcome\n');
  });

  test('passes any bytes both ways', async () => {
    const bytes = randomBytes(300_000);
    const session = await open(PORTS.echo);
    session.send(DATA, bytes);
    await wait(() => session.bytes(DATA).length >= PORT_BYTES + bytes.length);
    expect(session.bytes(DATA).subarray(PORT_BYTES).equals(bytes)).toBe(true);
  });

  test("reports a closed port on the error channel, with the sandbox's ID and a path of the node", async () => {
    expect(await allOf(await open(PORTS.closed), ERROR)).toMatch(
      /^error forwarding port 9 to pod ([0-9a-f]{64}), uid : failed to execute portforward in network namespace "\/var\/run\/netns\/cni-[0-9a-f-]{36}": failed to connect to localhost:9 inside namespace "\1", IPv4: dial tcp4 127.0.0.1:9: connect: connection refused IPv6 /,
    );
  });

  test('is refused in a Pod that has ended', async () => {
    await pod('finished', ({ status }) => status.phase === 'Failed');
    await expect(channels('/pods/finished/portforward?ports=80', 'v4.channel.k8s.io')).rejects.toMatchObject({
      status: 500,
      text: `pod not found ("finished_${NAMESPACE}")`,
    });
  });

  test('works with kubectl, which speaks SPDY', async () => {
    await logged('main', 'servers', 'serving');
    const { folder, kubeconfig, tokens } = cluster();
    const flags = [
      '--kubeconfig',
      kubeconfig({ token: tokens.admin }),
      '--cache-dir',
      folder,
      '-n',
      NAMESPACE,
    ];
    const kubectl = start(findProgram('kubectl'), [...flags, 'port-forward', 'main', `:${PORTS.http}`]);
    onTestFinished(() => kubectl.stop());
    const [address] = await kubectl.waitFor(/127\.0\.0\.1:\d+/);
    expect((await send(`http://${address}`, '/')).text).toBe('hello\n');
  });
}
