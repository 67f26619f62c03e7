import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { Pool } from '../../dist/http/client/pool.js';
import { Connection, TURN_BYTES } from '../../dist/http/connection.js';
import { until } from '../support/processes.js';

async function connected(handler) {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const peer = connect({ port: server.address().port, host: '127.0.0.1', allowHalfOpen: true });
  const [socket] = await once(server, 'connection');
  server.close();
  onTestFinished(() => void peer.destroy());
  const connection = new Connection(socket);
  connection.handler = { onEnd() {}, onDrain() {}, onEmpty() {}, onClose() {}, ...handler };
  return { connection, peer: peer.on('error', () => {}).resume() };
}

test('a connection’s work in one turn of the event loop is bounded', async () => {
  const steps = [0];
  let total = 0;
  const { connection, peer } = await connected({
    onBytes(_chunk, offset) {
      connection.charge(TURN_BYTES / 10);
      steps[steps.length - 1]++;
      total++;
      return offset + 1;
    },
  });
  peer.write(Buffer.alloc(1000));
  while (total < 1000) steps.push(await new Promise((resolve) => setImmediate(resolve, 0)));
  // A turn's share may be spent on reading, and the next one's at the end of the same turn.
  expect(Math.max(...steps)).toBeLessThanOrEqual(20);
});

test('bytes that were read ahead are delivered when both sides have ended', async () => {
  const seen = [];
  const { connection, peer } = await connected({
    onBytes(chunk) {
      seen.push(`${chunk}`);
      return chunk.length;
    },
    onEnd: () => seen.push('end'),
  });
  connection.wait();
  connection.end();
  peer.end('last');
  await once(connection.socket, 'close');
  expect(seen).toEqual(['last', 'end']);
});

test('a handler can tell that a reset has cost it bytes', async () => {
  let hadUnread;
  const { connection, peer } = await connected({ onClose: () => (hadUnread = connection.hasUnreadBytes) });
  connection.wait();
  peer.write('lost');
  await until(() => connection.hasUnreadBytes);
  peer.resetAndDestroy();
  await expect.poll(() => hadUnread).toBe(true);
});

test('the pool does not hand out a connection whose late bytes wait for their turn', async () => {
  const { connection } = await connected({ onBytes: (chunk) => chunk.length });
  const pool = new Pool();
  onTestFinished(() => pool.close());
  connection.receive(Buffer.alloc(TURN_BYTES), false);
  pool.release('key', connection, undefined);
  connection.receive(Buffer.from('late'), false);
  expect(pool.take('key', true) === undefined).toBe(true);
});
