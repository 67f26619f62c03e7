import { Socket, type SocketConstructorOpts } from 'node:net';

/** All accepted connections read into this. It is as large as Node's own reads. */
const SHARED = Buffer.allocUnsafeSlow(64 * 1024);
/** What the socket emits in place of `data`. The chunk is overwritten by the next read on any connection. */
export const LENT_DATA = 'lentData';

/**
 * The same connection, on a socket that allocates nothing for a read. `accepted` must not have read yet.
 *
 * Node gives `onread` only to a socket that one makes oneself, so this moves the handle to such a socket.
 * That is Sluice's one use of a private API.
 */
export function withLentReads(accepted: Socket): Socket {
  const owner = accepted as Socket & { _handle: object | null };
  const callback = (length: number): boolean => {
    socket.emit(LENT_DATA, SHARED.subarray(0, length));
    return true;
  };
  const options = { handle: owner._handle, allowHalfOpen: true, onread: { buffer: SHARED, callback } };
  const socket = new Socket(options as SocketConstructorOpts);
  // Without its handle it closes nothing, and its server stops counting it.
  owner._handle = null;
  accepted.destroy();
  return socket;
}
