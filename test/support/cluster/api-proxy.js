import { once } from 'node:events';
import { Agent, createServer, request } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { certificate } from '../net/certificates.js';

/**
 * The network between one gateway and the API server. A test may set `watchLagMs`, and replace `onPatch`, which
 * decides when a patch arrives and when its answer returns. If that throws, the connection is cut.
 */
export async function startApiProxy(cluster) {
  const agent = new Agent({ ca: cluster.ca.cert, keepAlive: true });
  const watches = new Set();
  let isDown = false;

  async function relay(incoming, outgoing) {
    const { method, url, headers } = incoming;
    const isWatch = url.includes('watch=');
    if (isWatch) watches.add(outgoing.on('close', () => watches.delete(outgoing)));
    let hasLost = false;
    const isLost = () => (hasLost ||= isWatch && proxy.dropsWatches);
    const body = await buffer(incoming);
    const forward = () =>
      new Promise((resolve, reject) => {
        request(cluster.url + url, { method, headers, agent }, resolve)
          .on('error', reject)
          .end(body);
      });
    const name = url.split('?')[0].split('/').at(-1);
    const answer = await (method === 'PATCH' ? proxy.onPatch(name, JSON.parse(body), forward) : forward());
    outgoing.on('close', () => answer.destroy());
    outgoing.writeHead(answer.statusCode, answer.headers).flushHeaders();
    let sent;
    for await (const chunk of answer) {
      const lag = isWatch && sleep(proxy.watchLagMs);
      sent = Promise.all([sent, lag]).then(() => isLost() || outgoing.write(chunk));
    }
    await sent;
    if (!isLost()) outgoing.end();
  }

  const { cert, key } = certificate('apiserver', { issuer: cluster.ca, names: ['127.0.0.1'] });
  const server = createServer({ cert, key, keepAliveTimeout: 0 }, (incoming, outgoing) => {
    if (isDown) outgoing.destroy();
    else relay(incoming, outgoing).catch(() => outgoing.destroy());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const proxy = {
    url: `https://127.0.0.1:${server.address().port}`,
    watchLagMs: 0,
    /** A watch then stays open, but neither its events nor its end arrive. */
    dropsWatches: false,
    onPatch: (_name, _patch, forward) => forward(),
    /** Cuts the watches and every new request. A patch that is being held stays so. */
    goDown() {
      isDown = true;
      for (const watch of watches) watch.destroy();
    },
    comeBack() {
      isDown = false;
    },
    stop() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
  return proxy;
}
