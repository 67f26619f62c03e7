import { once } from 'node:events';
import { type AddressInfo, isIPv6, type Server } from 'node:net';

const BACKLOG = 4096;

/** Starts listening, and gives the `host:port` that the server got. `setting` is what an error tells the user to change. */
export async function listen(
  server: Server,
  { host, port }: { host: string; port: number },
  setting: string,
): Promise<string> {
  try {
    await once(server.listen({ host, port, backlog: BACKLOG }), 'listening');
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    throw new Error(`${setting}: cannot listen on ${host}:${port} (${code}); choose another address or port`);
  }
  return `${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
}
