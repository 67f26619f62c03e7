import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { sendQueueOf } from '../../dist/support/send-queue.js';
import { clockForTest } from '../support/clock.js';

test.runIf(process.platform === 'linux')(
  'the kernel’s queue for a peer fills, and empties as it reads',
  async () => {
    const clock = clockForTest();
    const server = createServer().listen(0, '127.0.0.1');
    await once(server, 'listening');
    const socket = connect(server.address().port, '127.0.0.1');
    const [peer] = await once(server, 'connection');
    onTestFinished(() => [peer.destroy(), socket.destroy(), server.close()]);
    // One reading of the kernel's table is shared for 2 s.
    const queued = () => clock.advance(2000).then(() => sendQueueOf(socket));
    socket.write(Buffer.alloc(64 << 20));
    await expect.poll(queued).toBeGreaterThan(0);
    peer.resume();
    await expect.poll(queued).toBe(0);
  },
);
