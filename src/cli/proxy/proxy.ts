import { findOffer, type Offer } from '../../client/offers.js';
import { basePath } from '../../contract/api-access.js';
import { type ClientFlags, callObject } from '../connect.js';
import { hostnameFor, originAt } from './origins.js';
import { Routes } from './routes.js';
import { startProxy } from './server.js';
import { Upstream } from './upstream.js';

export async function proxy(
  target: string,
  flags: ClientFlags & { verb: string; port: number },
): Promise<void> {
  const { verb } = flags;
  const { rest, index, found } = await callObject(target, flags, async (client, found) => ({
    rest: client.rest,
    index: await client.describe(found),
    found,
  }));
  const offer = findOffer(index, found, verb);
  checkIsHttp(offer);

  // The server that the user named, so that the origin is the same on either route.
  const { url } = await rest.asCaller(found, async (access) => access);
  const server = url.origin + basePath(url, rest.workspace);
  const { resource, namespace, name } = index;
  const hostname = hostnameFor(name, [server, resource, namespace, name, offer.component, verb]);
  const routes = new Routes(rest, offer.ref, verb);
  await routes.current();
  const port = await startProxy(new Upstream(routes), hostname, flags.port);

  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(0));
  console.log(`Serving on http://127.0.0.1:${port}\nIn a browser, open ${originAt(hostname, port)}`);
}

function checkIsHttp({ verb, summary }: Offer): void {
  if (summary.tcp) throw new Error(`"${verb}" is not an HTTP verb; use port-forward`);
  // A Pod's log takes its container from the query.
  if (verb === 'exec' || (summary.pods && verb === 'log'))
    throw new Error(`"${verb}" is not an HTTP verb; use ${verb === 'log' ? 'logs' : verb}`);
}
