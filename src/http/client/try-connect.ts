import { once } from 'node:events';
import { Socket } from 'node:net';
import { clock } from '../../support/clock.js';
import { CONNECT_TIMEOUT_MS, type Origin } from '../client.js';

const PROBE_TIMEOUT_MS = 300;

/** `refused` was answered with a reset, and `dropped` not at all. */
export type ConnectFailure = 'refused' | 'dropped' | 'unreachable';

/** Connects, and leaves without sending a byte. By default it waits as long as a call would. */
export async function tryConnect({ host, port }: Origin, timeoutMs = CONNECT_TIMEOUT_MS): Promise<void> {
  const socket = new Socket().connect({ host, port });
  const late = new AbortController();
  const timer = clock.setTimeout(() => late.abort(), timeoutMs);
  await once(socket, 'connect', { signal: late.signal }).finally(() => {
    clock.clear(timer);
    socket.destroy();
  });
}

export function acceptsConnections(origin: Origin): Promise<boolean> {
  return tryConnect(origin, PROBE_TIMEOUT_MS).then(
    () => true,
    () => false,
  );
}

/** What an error of `tryConnect` means. */
export function failureOf(error: unknown): ConnectFailure {
  const { code } = error as NodeJS.ErrnoException;
  if (code === 'ECONNREFUSED' || code === 'ECONNRESET') return 'refused';
  return code === 'ABORT_ERR' || code === 'ETIMEDOUT' ? 'dropped' : 'unreachable';
}
