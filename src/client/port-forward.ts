import { createServer, type Socket } from 'node:net';
import { CLOSE, TunnelLink } from '../relay/tunnel-link.js';
import { listen } from '../support/listen.js';
import { SluiceError } from './errors.js';
import type { InstanceRef, Transport } from './transport.js';

export interface PortForwardOptions {
  /** On loopback. 0 takes a free one. */
  readonly port: number;
  /** Default: `portforward`. */
  readonly verb?: string | undefined;
  /** One connection failed. The others, and the listener, go on. */
  readonly onError?: (error: unknown) => void;
}

export interface PortForward {
  /** `host:port`. */
  readonly address: string;
  close(): void;
}

export async function forwardPort(
  transport: Transport,
  ref: InstanceRef,
  verb: string,
  { port, onError }: PortForwardOptions,
): Promise<PortForward> {
  const sockets = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true, noDelay: true, pauseOnConnect: true }, (socket) => {
    sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket)));
    transport
      .webSocket(ref, verb, (webSocket) => {
        new TunnelLink(webSocket, socket);
        if (socket.destroyed) webSocket.terminate();
        webSocket.on('close', (code, reason) => {
          if (code !== CLOSE.normal)
            onError?.(new SluiceError(`a connection ended: ${reason.toString() || 'it was cut'}`));
        });
      })
      .catch((error: unknown) => {
        socket.resetAndDestroy();
        onError?.(error);
      });
  });
  const address = await listen(server, { host: '127.0.0.1', port }, 'the local port');
  const close = (): void => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  return { address, close };
}
