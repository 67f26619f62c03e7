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
  const socket =
    proxy.protocol === 'https:'
      ? connectTls({ ...address, servername: isIP(address.host) ? undefined : address.host })
      : connect(address);
  const timer = clock.setTimeout(() => socket.destroy(new Error(`no answer in ${timeoutMs} ms`)), timeoutMs);
  try {
    await once(socket, proxy.protocol === 'https:' ? 'secureConnect' : 'connect');
    if (proxy.protocol === 'socks5:') await askSocks(socket, host, port, auth);
    else await askHttp(socket, `${isIPv6(host) ? `[${host}]` : host}:${port}`, auth);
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
async function askHttp(socket: Socket, authority: string, auth: string | null | undefined): Promise<void> {
  const login = auth ? { 'Proxy-Authorization': `Basic ${Buffer.from(auth).toString('base64')}` } : {};
  const headers = { Host: authority, Connection: 'keep-alive', ...login };
  const asked = request({ method: 'CONNECT', path: authority, headers, createConnection: () => socket });
  const [{ statusCode }, , early] = await once(asked.end(), 'connect');
  if (statusCode >= 300) throw new Error(`answered ${statusCode} to CONNECT ${authority}`);
  if (early.length > 0) socket.unshift(early);
}

/** RFC 1928, with the passwords of RFC 1929. */
async function askSocks(
  socket: Socket,
  host: string,
  port: number,
  auth: string | null | undefined,
): Promise<void> {
  const [VERSION, NO_LOGIN, PASSWORD, CONNECT, IPV4, NAME, IPV6] = [5, 0, 2, 1, 1, 3, 4];
  const counted = (text: string): number[] => [Buffer.byteLength(text), ...Buffer.from(text)];
  const send = (...bytes: number[]): boolean => socket.write(Buffer.from(bytes));

  send(VERSION, ...(auth ? [2, NO_LOGIN, PASSWORD] : [1, NO_LOGIN]));
  const [, method] = await read(socket, 2);
  if (method === PASSWORD && auth) {
    const [user = '', ...password] = auth.split(':');
    send(1, ...counted(user), ...counted(password.join(':')));
    if ((await read(socket, 2))[1] !== 0) throw new Error('refused the user name and password');
  } else if (method !== NO_LOGIN) throw new Error('needs a login, or does not speak SOCKS5');

  const address = isIP(host) === 4 ? [IPV4, ...host.split('.').map(Number)] : [NAME, ...counted(host)];
  send(VERSION, CONNECT, 0, ...address, port >> 8, port & 0xff);
  const [, status, , type, nameLength = 0] = await read(socket, 5);
  if (status !== 0) throw new Error(`could not connect to ${host} (SOCKS error ${status})`);
  // What is left of the proxy's own address, and its port.
  await read(socket, (type === IPV4 ? 3 : type === IPV6 ? 15 : nameLength) + 2);
}

function read(socket: Socket, length: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const onClose = (): void => reject(new Error('closed the connection'));
    const onReadable = (): void => {
      const bytes: Buffer | null = socket.read(length);
      if (!bytes) return;
      socket.off('readable', onReadable).off('error', reject).off('close', onClose);
      if (bytes.length === length) resolve(bytes);
      else onClose();
    };
    socket.on('readable', onReadable).on('error', reject).on('close', onClose);
    onReadable();
  });
}
