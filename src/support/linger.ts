import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';

// Closing a socket that has unread bytes resets it, and a caller who is still sending then sees that
// reset in place of the answer (RFC 9112, section 9.6). So what is left is read and discarded, for this long.
const LINGER_MS = 5000;

/** Node ends a connection's last answer with `destroySoon()`. From now on that waits for the caller to close too. */
export function lingerAtClose(socket: Socket): void {
  socket.destroySoon = closeInStages;
}

function closeInStages(this: Socket): void {
  if (this.destroyed) return;
  const timer = setTimeout(() => this.destroy(), LINGER_MS).unref();
  this.once('close', () => clearTimeout(timer));
  this.end().resume();
}

/** For a request that has been answered. Its connection is kept if the body ends in time. */
export function discardRestOf(request: IncomingMessage): void {
  const { socket } = request;
  if (request.complete || socket.destroyed) return;
  const timer = setTimeout(() => request.complete || socket.destroy(), LINGER_MS).unref();
  request.once('end', () => clearTimeout(timer)).resume();
}
