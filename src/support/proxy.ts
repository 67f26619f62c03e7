import { once } from 'node:events';
import { request } from 'node:http';
import { connect, isIP, isIPv6, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { messageOf } from '../contract/refusal.js';
import { clock } from './clock.js';

const DEFAULT_PORTS: Readonly<Record<string, number>> = { 'http:': 80, 'https:': 443, 'socks5:': 1080 };

export function isProxyUrl(url: URL): boolean {
  return url.protocol in DEFAULT_PORTS && url.hostname !== '';
}

/**
 * A connection to `host` (with no brackets) through an HTTP, HTTPS or SOCKS5 proxy, which resolves the name.
 * Errors never hold the proxy's password.
 */
export async function connectThrough(
  proxy: URL,
  host: string,
  port: number,
  timeoutMs: number,
): Promise<Socket> {
  const { hostname, auth } = urlToHttpOptions(proxy);
  const address = { host: hostname ?? '', port: Number(proxy.port || DEFAULT_PORTS[proxy.protocol]) };
  const socks = proxy.protocol === 'socks5:' ? await import('socks') : undefined;
  const socket =
    proxy.protocol === 'https:'
      ? connectTls({ ...address, servername: isIP(address.host) ? undefined : address.host })
      : connect(address);
  const timer = clock.setTimeout(() => socket.destroy(new Error(`no answer in ${timeoutMs} ms`)), timeoutMs);
  try {
    await once(socket, proxy.protocol === 'https:' ? 'secureConnect' : 'connect');
    if (socks) {
      const [userId, ...password] = auth?.split(':') ?? [];
      await socks.SocksClient.createConnection({
        command: 'connect',
        destination: { host, port },
        proxy: { type: 5, ...address, userId, password: password.join(':') },
        existing_socket: socket,
      });
    } else await sendConnect(socket, `${isIPv6(host) ? `[${host}]` : host}:${port}`, auth);
    return socket.setNoDelay(true);
  } catch (error) {
    socket.destroy();
    const { code } = error as NodeJS.ErrnoException;
    throw Object.assign(new Error(`the proxy ${proxy.host}: ${messageOf(error) || code}`), { code });
  } finally {
    clock.clear(timer);
  }
}

/** RFC 9110, section 9.3.6. */
async function sendConnect(
  socket: Socket,
  authority: string,
  auth: string | null | undefined,
): Promise<void> {
  const login = auth ? { 'Proxy-Authorization': `Basic ${Buffer.from(auth).toString('base64')}` } : {};
  const headers = { Host: authority, Connection: 'keep-alive', ...login };
  const tunnel = request({ method: 'CONNECT', path: authority, headers, createConnection: () => socket });
  const [{ statusCode }, , early] = await once(tunnel.end(), 'connect');
  if (statusCode >= 300) throw new Error(`answered ${statusCode} to CONNECT ${authority}`);
  if (early.length > 0) socket.unshift(early);
}
