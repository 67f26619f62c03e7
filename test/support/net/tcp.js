import { once } from 'node:events';
import { createServer } from 'node:net';

/** A TCP server, by default an echo, as a backend for `world.add`. */
export async function startTcp(world, onSocket = (socket) => socket.pipe(socket), port = 0) {
  const sockets = new Set();
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket)));
    onSocket(socket);
  });
  await once(server.listen(port, world.host), 'listening');
  const stop = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  return world.own({ host: world.host, port: server.address().port, sockets, stop });
}
