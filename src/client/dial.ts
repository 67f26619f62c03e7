import { Duplex } from 'node:stream';
import type { WebSocket } from 'ws';
import { isPort } from '../contract/names.js';
import type { InstanceIndex } from '../protocol/index-document.js';
import { PING_MS } from '../protocol/join-tunnel.js';
import { CLOSE, END_OF_STREAM, MAX_MESSAGE_BYTES, PLAIN_PROTOCOL } from '../protocol/tunnel.js';
import { clock } from '../support/clock.js';
import { hasStatus, SluiceError } from './errors.js';
import { retrying } from './exec.js';
import { loopbackTunnel } from './loopback.js';
import type { InstanceRef, RestClient } from './rest-client.js';

export async function dialLoopback(
  gateway: RestClient,
  describe: () => Promise<InstanceIndex>,
  ref: InstanceRef,
  port: number,
  signal: AbortSignal | undefined,
): Promise<Duplex> {
  if (!isPort(port)) throw new Error('the port must be a number from 1 to 65535');
  const open = async (): Promise<Duplex> => {
    const tunnel = loopbackTunnel(await describe(), ref, port);
    return gateway.webSocket(tunnel.ref, tunnel.path, { protocol: PLAIN_PROTOCOL, signal, onOpen: streamOf });
  };
  // As during a rollout of the gateway. A closed port is a 502, and is told at once.
  return retrying(open, (error) => !signal?.aborted && hasStatus(error, undefined, 503));
}

/** Each direction ends by itself. A connection that is cut is an error, so that it does not look complete. */
function streamOf(webSocket: WebSocket): Duplex {
  let hasEnded = false;
  const passOnEnd = (): void => {
    if (!hasEnded) stream.push(null);
    hasEnded = true;
  };
  const stream: Duplex = new Duplex({
    read: () => webSocket.resume(),
    // A failed send is told by the close.
    write(chunk: Buffer, _encoding, done) {
      let rest = chunk;
      for (; rest.length > MAX_MESSAGE_BYTES; rest = rest.subarray(MAX_MESSAGE_BYTES))
        webSocket.send(rest.subarray(0, MAX_MESSAGE_BYTES));
      webSocket.send(rest, () => done());
    },
    final: (done) => webSocket.send(END_OF_STREAM, () => done()),
    destroy(error, done) {
      if (!error && hasEnded && stream.writableFinished) webSocket.close(CLOSE.normal);
      else webSocket.terminate();
      webSocket.resume();
      done(error);
    },
  });
  const pinger = clock.setInterval(() => webSocket.bufferedAmount === 0 && webSocket.ping(), PING_MS);
  webSocket
    .on('message', (data, isBinary) => {
      if (!isBinary) passOnEnd();
      else if (!hasEnded && !stream.destroyed && !stream.push(data)) webSocket.pause();
    })
    .on('error', () => webSocket.terminate())
    .on('close', (code, reason) => {
      clock.clear(pinger);
      if (code === CLOSE.normal) passOnEnd();
      else stream.destroy(new SluiceError(`a connection ended: ${reason.toString() || 'it was cut'}`));
    });
  // The caller has yet to get the stream. It can find an early error in `errored`.
  return stream.on('error', () => {});
}
