import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import { KubeConfig, PortForward } from '@kubernetes/client-node';
import { WebSocketHandler } from '@kubernetes/client-node/dist/web-socket-handler.js';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { startTcp } from '../../support/net/tcp.js';

const world = useFilesWorld();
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

describe('a cut', () => {
  async function connect() {
    const app = await add(() => {});
    const tunnel = await world.openWebSocket(app.at('/portforward'));
    await expect.poll(() => app.workload.sockets.size).toBe(1);
    return [tunnel, [...app.workload.sockets][0]];
  }

  test('at the workload closes the caller’s WebSocket with an error', async () => {
    const [tunnel, socket] = await connect();
    socket.resetAndDestroy();
    expect((await tunnel.closed).code).toBe(1011);
  });

  test('at the caller resets the workload’s connection', async () => {
    const [tunnel, socket] = await connect();
    tunnel.terminate();
    expect((await once(socket, 'error'))[0].code).toBe('ECONNRESET');
  });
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

describe('refuses before it dials', () => {
  let app;
  let dials = 0;
  beforeAll(async () => {
    app = await add(() => dials++);
  });
  afterEach(() => expect(dials).toBe(0));

  test('a request that is no WebSocket', async () => {
    expectRefusal(await world.send(app.at('/portforward')), 400, 'method', /only a WebSocket/);
  });

  test.each([
    ['another WebSocket version', { 'Sec-WebSocket-Version': '8' }],
    ['a malformed key', { 'Sec-WebSocket-Key': 'short' }],
  ])('%s', async (_name, fault) => {
    const handshake = {
      Connection: 'Upgrade',
      Upgrade: 'websocket',
      'Sec-WebSocket-Version': '13',
      'Sec-WebSocket-Key': btoa('sixteen bytes ok'),
    };
    const answer = await world.send(app.at('/portforward'), { headers: { ...handshake, ...fault } });
    expectRefusal(answer, 400, 'method', /Sec-WebSocket-Key, for version 13/);
    expect(answer.headers['sec-websocket-version']).toBe('13');
  });

  test.each([
    ['an unknown subprotocol', '', ['chat']],
    ['Kubernetes’ subprotocol with no port', '', ['v4.channel.k8s.io']],
    ['a port that is not the verb’s', '?ports=22', ['v4.channel.k8s.io']],
    ['a path after the verb', '/x', []],
  ])('%s', async (_name, rest, protocols) => {
    await expect(world.openWebSocket(app.at(`/portforward${rest}`), { protocols })).rejects.toMatchObject({
      status: 400,
    });
  });
});

test('a dead workload is a 502, before the WebSocket is accepted', async () => {
  const app = await add();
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
