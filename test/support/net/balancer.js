import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** A TCP proxy on loopback. Each connection goes to the `toPort` of the moment, which a test may change. */
export async function startBalancer(world, toPort) {
  const pairs = new Set();
  const server = createServer({ allowHalfOpen: true, pauseOnConnect: true }, (near) => {
    const pair = [near.on('error', () => {})];
    pairs.add(pair);
    if (balancer.isDropping) return;
    const far = connect({ host: '127.0.0.1', port: balancer.toPort, allowHalfOpen: true });
    pair.push(far);
    const fail = () => pairs.has(pair) && !pair.isDropped && reset(pair);
    for (const socket of pair) socket.setNoDelay().on('error', fail);
    near.pipe(far).pipe(near);
  });
  const reset = (pair) => {
    pairs.delete(pair);
    for (const socket of pair) socket.destroy();
  };
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  const balancer = {
    toPort,
    port,
    url: `http://127.0.0.1:${port}`,
    isDropping: false,
    /** Breaks every connection, with what is on its way. */
    cut() {
      for (const pair of pairs) reset(pair);
    },
    /** As a network that drops every packet: neither end hears of it. The connections never recover. */
    drop() {
      balancer.isDropping = true;
      for (const pair of pairs)
        for (const socket of Object.assign(pair, { isDropped: true })) socket.unpipe().pause();
    },
    stop() {
      server.close();
      balancer.cut();
    },
  };
  return world.own(balancer);
}
