import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { LENT_DATA, withLentReads } from '../../dist/http/accepted-socket.js';
import { Connection } from '../../dist/http/connection.js';
import { until } from '../support/processes.js';

async function accepted() {
  const server = createServer({ pauseOnConnect: true }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const peer = connect({ port: server.address().port, host: '127.0.0.1', allowHalfOpen: true });
  const [[original]] = await Promise.all([once(server, 'connection'), once(peer, 'connect')]);
  const socket = withLentReads(original);
  onTestFinished(() => {
    for (const each of [peer, socket]) each.destroy();
    server.close();
  });
  return { server, socket, peer };
}

async function chunkFrom({ socket, peer }, sent) {
  peer.write(sent);
  return (await once(socket, LENT_DATA))[0];
}

test('accepted sockets read into one buffer', async () => {
  const first = await chunkFrom(await accepted(), 'one');
  await chunkFrom(await accepted(), 'two');
  expect(`${first}`).toBe('two');
});

test('such a socket knows its peer', async () => {
  const { socket, peer } = await accepted();
  expect([socket.remoteAddress, socket.remotePort]).toEqual([peer.localAddress, peer.localPort]);
});

test('it can answer a peer who has half-closed', async () => {
  const { socket, peer } = await accepted();
  peer.end();
  await once(socket.resume(), 'end');
  socket.end('answer');
  expect(await text(peer)).toBe('answer');
});

test('it can be reset', async () => {
  const { socket, peer } = await accepted();
  socket.resetAndDestroy();
  expect((await once(peer, 'error'))[0].code).toBe('ECONNRESET');
});

test('its server does not go on counting it once it has closed', async () => {
  const { server, socket } = await accepted();
  await once(socket.destroy(), 'close');
  expect(await promisify(server.getConnections).call(server)).toBe(0);
});

test('bytes that wait for a handler are not overwritten by another connection’s', async () => {
  const { socket, peer } = await accepted();
  const connection = new Connection(socket);
  let seen = '';
  connection.handler = {
    onBytes(chunk) {
      seen += chunk;
      return chunk.length;
    },
  };
  connection.wait();
  peer.write('mine');
  await until(() => connection.hasUnreadBytes);
  await chunkFrom(await accepted(), 'else');
  connection.resume();
  expect(seen).toBe('mine');
});
