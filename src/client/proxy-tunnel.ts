import type { RequestOptions } from 'node:http';
import { isIP } from 'node:net';
import { connect } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { connectThrough } from '../support/proxy.js';
import type { Access } from './access.js';
import { connectionError, Unreachable } from './errors.js';

const CONNECT_TIMEOUT_MS = 30_000;

/** The options that send one request through the proxy. With no proxy there are none. */
export async function proxyOptions({ url, tls, proxy, connectTimeoutMs }: Access): Promise<RequestOptions> {
  if (!proxy) return {};
  const host = urlToHttpOptions(url).hostname ?? '';
  const isSecure = url.protocol === 'https:';
  const defaultPort = isSecure ? 443 : 80;
  const port = Number(url.port || defaultPort);
  const socket = await connectThrough(proxy, host, port, connectTimeoutMs ?? CONNECT_TIMEOUT_MS).catch(
    (error: Error) => {
      const failure = connectionError(url, error);
      throw connectTimeoutMs ? new Unreachable(failure.message) : failure;
    },
  );
  const servername = tls.servername ?? (isIP(host) ? undefined : host);
  return {
    defaultPort,
    createConnection: () => (isSecure ? connect({ ...tls, socket, host, servername }) : socket),
  };
}
