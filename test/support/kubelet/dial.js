// Runs in a Pod's network. It connects to ports of the Pod's loopback, and hands each socket to its parent.
import { once } from 'node:events';
import { connect } from 'node:net';

process.on('message', async ({ id, port }) => {
  for (const host of ['127.0.0.1', '::1']) {
    // Paused, so that what the server says first is left for the parent.
    const socket = connect(port, host).pause();
    if (await once(socket, 'connect').catch(() => {})) return process.send(id, socket);
  }
  process.send(id);
});
