export const FILL = 'x'.charCodeAt(0);
export const SMALL_BODY = 'x'.repeat(1024);
export const POST_BYTES = 64 << 10;
export const BULK_BYTES = 256 << 20;
export const MIB = 1 << 20;

/** `crowd` is as many calls as one caller may have open. The kernel holds megabytes for each of the `downloads`. */
export const FLOOD = { connections: 50, crowd: 1000, downloads: 250 };

/** Instance number `index`, as its own caller addresses it. `api` is an ordinary verb, and `proxy` has no deadline. */
export function callOf(index, rest) {
  return {
    path: `/dataplane/clusters/default/instances/app-${index}/${rest}`,
    token: `token-of-caller-${index}`,
  };
}

export const ONE_BYTE_CHUNKS = Buffer.from('1\r\nx\r\n'.repeat(10_000));

/** Writes `block` so many times, or until the socket closes, as fast as it is taken. */
export function pour(socket, block, times = Number.POSITIVE_INFINITY, done = () => {}) {
  if (times === 0) done();
  // A write can finish at once, so the next waits until other sockets have had their turn.
  else socket.write(block, (error) => error || setImmediate(pour, socket, block, times - 1, done));
}
