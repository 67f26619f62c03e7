export const FILL = 'x'.charCodeAt(0);
export const SMALL_BODY = 'x'.repeat(1024);
export const POST_BYTES = 64 << 10;
export const BULK_BYTES = 256 << 20;
export const MIB = 1 << 20;

/** Instance number `index`, as its own caller addresses it. `api` is an ordinary verb, and `proxy` has no deadline. */
export function callOf(index, rest) {
  return {
    path: `/dataplane/clusters/default/instances/app-${index}/${rest}`,
    token: `token-of-caller-${index}`,
  };
}
