import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import { KubeConfig, PortForward } from '@kubernetes/client-node';
import { WebSocketHandler } from '@kubernetes/client-node/dist/web-socket-handler.js';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startFilesWorld } from '../support/files-world.js';
import { expectRefusal } from '../support/source-suite.js';
import { startTcp } from '../support/tcp.js';

let world;
beforeAll(async () => {
  world = await startFilesWorld();
});
afterAll(() => world.stop());

const add = async (onSocket, options) =>
  world.add({ backends: [await startTcp(world, onSocket)], ...options });

test('the caller half-closes and still gets the answer, with no Secret needed', async () => {
  const shout = (socket) => {
    let heard = '';
    socket.on('data', (chunk) => (heard += chunk)).on('end', () => socket.end(heard.toUpperCase()));
  };
  const app = await add(shout, { status: { controlSecretRef: undefined } });
  const tunnel = await world.openWebSocket(app.at('/components/main/db'), {
    protocols: ['tunnel.sluice.dev'],
  });
  tunnel.send(Buffer.from('eof'));
  tunnel.send('eof');
  expect((await tunnel.closed).code).toBe(1000);
  expect(tunnel.messages).toEqual([Buffer.from('EOF'), 'eof']);
});

test('the workload half-closes and still hears the caller', async () => {
  let heard;
  const app = await add((socket) => (heard = text(socket.end('greeting'))));
  const tunnel = await world.openWebSocket(app.at('/portforward'));
  await expect.poll(() => tunnel.messages).toEqual([Buffer.from('greeting'), 'eof']);
  tunnel.send(Buffer.from('reply'));
  tunnel.close();
  expect(await heard).toBe('reply');
});

test('a cut on one side is a cut on the other', async () => {
  const app = await add(() => {});
  const connect = async () => {
    const tunnel = await world.openWebSocket(app.at('/portforward'));
    await expect.poll(() => app.workload.sockets.size).toBe(1);
    return [tunnel, [...app.workload.sockets][0]];
  };
  let [tunnel, socket] = await connect();
  socket.resetAndDestroy();
  expect((await tunnel.closed).code).toBe(1011);
  [tunnel, socket] = await connect();
  tunnel.terminate();
  expect((await once(socket, 'error'))[0].code).toBe('ECONNRESET');
});

test.each([
  ['other text', 'hello', 1003],
  ['an oversized message', Buffer.alloc(3 << 20), 1009],
])('%s ends the tunnel', async (_name, message, code) => {
  const app = await add();
  const tunnel = await world.openWebSocket(app.at('/portforward'));
  tunnel.send(message);
  expect((await tunnel.closed).code).toBe(code);
  await expect.poll(() => app.workload.sockets.size).toBe(0);
});

test('refuses before it accepts, and before it dials', async () => {
  let dials = 0;
  const app = await add(() => dials++);
  expectRefusal(await world.send(app.at('/portforward')), 400, 'method', /only a WebSocket/);
  for (const [rest, protocols] of [
    ['', ['chat']],
    ['', ['v4.channel.k8s.io']],
    ['?ports=22', ['v4.channel.k8s.io']],
    ['/x', []],
  ]) {
    await expect(world.openWebSocket(app.at(`/portforward${rest}`), { protocols })).rejects.toMatchObject({
      status: 400,
    });
  }
  expect(dials).toBe(0);
  app.workload.stop();
  await expect(world.openWebSocket(app.at('/portforward'))).rejects.toMatchObject({ status: 502 });
});

test('the official client’s PortForward moves bytes', async () => {
  const app = await add();
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    { name: 'c', server: world.gateway.url, skipTLSVerify: true },
    { name: 'u', token: world.tokens.owner },
  );
  const handler = new WebSocketHandler(config);
  const swapped = {
    connect: (path, ...rest) => handler.connect(path.replace(/^[^?]*/, app.at('/portforward')), ...rest),
  };
  const [input, output] = [new PassThrough(), new PassThrough()];
  const webSocket = await new PortForward(config, true, swapped).portForward(
    'ns',
    'pod',
    [5432],
    output,
    null,
    input,
  );
  let received = '';
  output.on('data', (chunk) => (received += chunk));
  input.write('hello');
  await expect.poll(() => received).toBe('hello');
  expect(webSocket.protocol).toBe('v4.channel.k8s.io');
  input.end();
  await expect.poll(() => app.workload.sockets.size).toBe(0);
});
