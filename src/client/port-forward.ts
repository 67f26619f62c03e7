import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import { joinTunnel } from '../protocol/join-tunnel.js';
import { CLOSE, PLAIN_PROTOCOL } from '../protocol/tunnel.js';
import { listen } from '../support/listen.js';
import { SluiceError } from './errors.js';
import type { InstanceRef, RestClient } from './rest-client.js';

export interface PortForwardOptions {
  /** 0 takes a free one. */
  readonly port: number;
  /** For a Pod: a number, or a declared port's name. Default: `port` if the Pod declares it, or else its default port. */
  readonly remotePort?: number | string | undefined;
  /** Where to listen. Default: `localhost`, which is 127.0.0.1 and, if it can be had, ::1. */
  readonly addresses?: readonly string[] | undefined;
  /** Default: `portforward`. */
  readonly verb?: string | undefined;
  /** One connection failed. The others, and the listener, go on. */
  readonly onError?: (error: unknown) => void;
}

export interface PortForward {
  /** The first of `addresses`. */
  readonly address: string;
  /** Each `host:port` that is listened on. */
  readonly addresses: readonly string[];
  /** The Pod's port. It is absent for a verb that leads to a Service. */
  readonly remotePort?: number;
  close(): void;
}

export async function forwardPort(
  gateway: RestClient,
  ref: InstanceRef,
  path: string,
  { port, addresses: wanted = [], onError }: PortForwardOptions,
): Promise<PortForward> {
  const sockets = new Set<Socket>();
  const forward = (socket: Socket): void => {
    sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket)));
    gateway
      .webSocket(ref, path, {
        protocol: PLAIN_PROTOCOL,
        onOpen(webSocket) {
          joinTunnel(webSocket, socket);
          if (socket.destroyed) webSocket.terminate();
          webSocket.on('close', (code, reason) => {
            if (code !== CLOSE.normal)
              onError?.(new SluiceError(`a connection ended: ${reason.toString() || 'it was cut'}`));
          });
        },
      })
      .catch((error: unknown) => {
        socket.resetAndDestroy();
        onError?.(error);
      });
  };
  const servers: Server[] = [];
  const close = (): void => {
    for (const server of servers) server.close();
    for (const socket of sockets) socket.destroy();
  };

  const addresses: string[] = [];
  const listenOn = async (host: string): Promise<void> => {
    const server = createServer({ allowHalfOpen: true, noDelay: true, pauseOnConnect: true }, forward);
    const taken = (servers[0]?.address() as AddressInfo | undefined)?.port;
    addresses.push(await listen(server, { host, port: taken ?? port }, 'the local port'));
    servers.push(server);
  };
  const hosts = wanted.length > 0 ? wanted : ['localhost'];
  try {
    for (const host of new Set(hosts.map((host) => (host === 'localhost' ? '127.0.0.1' : host))))
      await listenOn(host);
  } catch (error) {
    close();
    throw error;
  }
  if (hosts.includes('localhost') && !hosts.includes('::1')) {
    // A host without IPv6 is ordinary. Another program on that port would get this one's callers.
    await listenOn('::1').catch((error: Error) => error.message.includes('EADDRINUSE') && onError?.(error));
  }
  return { address: addresses[0] as string, addresses, close };
}
