import { openWebSocket, send } from './net/http.js';
import { startSluice } from './processes.js';

/** Runs `sluice proxy` on a free port, until the world stops. `own` is the Host that a browser would send. */
export async function startLocalProxy(world, args, options = world.env()) {
  const proxy = world.own(startSluice(['proxy', '--port', '0', ...args], options));
  const [, url, port, origin] = await proxy.waitFor(/(http:\S+:(\d+))\n.* (http:\S+)\n/);
  return Object.assign(proxy, {
    url,
    port,
    origin,
    own: { Host: new URL(origin).host },
    send: (path, options) => send(url, path, options),
    openWebSocket: (path, options) => openWebSocket(url, path, options),
  });
}
