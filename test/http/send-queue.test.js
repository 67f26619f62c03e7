import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { sendQueueOf } from '../../dist/support/send-queue.js';

test.runIf(process.platform === 'linux')(
  'the kernel’s queue for a peer fills, and empties as it reads',
  async () => {
    const server = createServer().listen(0, '127.0.0.1');
    await once(server, 'listening');
    const socket = connect(server.address().port, '127.0.0.1');
    const [peer] = await once(server, 'connection');
    onTestFinished(() => [peer.destroy(), socket.destroy(), server.close()]);
    socket.write(Buffer.alloc(64 << 20));
    await expect.poll(() => sendQueueOf(socket)).toBeGreaterThan(0);
    peer.resume();
    await expect.poll(() => sendQueueOf(socket)).toBe(0);
  },
);
