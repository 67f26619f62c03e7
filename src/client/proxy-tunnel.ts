import type { RequestOptions } from 'node:http';
import { isIP } from 'node:net';
import { connect } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { connectThrough } from '../support/proxy.js';
import type { Access } from './connection.js';
import { connectionError } from './errors.js';

const CONNECT_TIMEOUT_MS = 30_000;

/** The options that send one request through the proxy. With no proxy there are none. */
export async function proxyOptions({ url, tls, proxy }: Access): Promise<RequestOptions> {
  if (!proxy) return {};
  const host = urlToHttpOptions(url).hostname ?? '';
  const isSecure = url.protocol === 'https:';
  const defaultPort = isSecure ? 443 : 80;
  const socket = await connectThrough(proxy, host, Number(url.port || defaultPort), CONNECT_TIMEOUT_MS).catch(
    (error: Error) => {
      throw connectionError(url, error);
    },
  );
  const servername = tls.servername ?? (isIP(host) ? undefined : host);
  return {
    defaultPort,
    createConnection: () => (isSecure ? connect({ ...tls, socket, host, servername }) : socket),
  };
}
