import type { Socket } from 'node:net';
import type { WebSocket } from 'ws';
import { clock } from '../support/clock.js';
import { sendQueueOf } from '../support/send-queue.js';
import { StallTimer } from '../support/stall-timer.js';
import { CLOSE, END_OF_STREAM, MAX_MESSAGE_BYTES } from './tunnel.js';

export const TUNNEL_OPTIONS = {
  maxPayload: MAX_MESSAGE_BYTES,
  // The close waits behind megabytes in kernel buffers, which a slow reader must be given time for.
  closeTimeout: 60 * 60_000,
  perMessageDeflate: false,
};

const HIGH_WATER_BYTES = 256 * 1024;
export const PING_MS = 20_000;
const FLUSH_MS = 60_000;

/**
 * Either end of a tunnel: a WebSocket joined to a local socket, with backpressure both ways.
 * The WebSocket needs `TUNNEL_OPTIONS`, and the socket `allowHalfOpen: true`.
 */
export function joinTunnel(webSocket: WebSocket, socket: Socket): void {
  let unsent = 0;
  const send = (message: Buffer | string): void => {
    if (webSocket.readyState !== webSocket.OPEN) return;
    unsent++;
    webSocket.send(message, () => --unsent === 0 && socket.resume());
    if (webSocket.bufferedAmount >= HIGH_WATER_BYTES) socket.pause();
  };
  const pinger = clock.setInterval(() => unsent === 0 && webSocket.ping(), PING_MS);
  webSocket
    .on('message', (data, isBinary) => {
      if (!isBinary) socket.end();
      else if (socket.writable && !socket.write(data as Buffer)) webSocket.pause();
    })
    .on('error', () => webSocket.terminate())
    .on('close', (code) => {
      clock.clear(pinger);
      if (code === CLOSE.normal || code === CLOSE.noCode) flush(socket);
      else reset(socket);
    });
  socket
    .on('data', send)
    .on('drain', () => webSocket.resume())
    .on('end', () => send(END_OF_STREAM))
    .on('close', (hadError) => {
      webSocket.close(hadError ? CLOSE.error : CLOSE.normal, hadError ? 'the connection was reset' : '');
      webSocket.resume();
    })
    .resume();
}

function flush(socket: Socket): void {
  if (socket.destroyed) return;
  const timer = new StallTimer(
    FLUSH_MS,
    () => sendQueueOf(socket),
    () => reset(socket),
  );
  socket
    .once('close', () => timer.stop())
    .end()
    .resume();
}

/** A reset, so that a cut stream does not look complete. A socket that is shutting down cannot be reset. */
function reset(socket: Socket): void {
  if (socket.destroyed || (socket.writableEnded && socket.writableLength === 0)) socket.destroy();
  else socket.resetAndDestroy();
}
