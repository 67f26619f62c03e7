import { readFileSync } from 'node:fs';
import type { Limits } from '../../config/schema.js';
import type { ServerLimits } from '../../http/server.js';
import type { TrustedProxies } from '../relay/forwarded.js';

/** For files, API servers and the admin port. */
const RESERVED_DESCRIPTORS = 64;
/** Of `limits.bufferedMiB`. */
const IDLE_SESSIONS_SHARE = 1 / 4;

/** The limits that apply before a request is known. By default they leave room for every call that `total` allows. */
export function serverLimits(limits: Limits, proxies: TrustedProxies): ServerLimits {
  // Half, since each caller's connection may need one to a workload.
  const affordable = Math.max(1, Math.floor((descriptorLimit() - RESERVED_DESCRIPTORS) / 2));
  return {
    connections: Math.min(
      affordable,
      limits.connections ?? Math.max(20_000, Math.ceil((limits.total * 4) / 3)),
    ),
    connectionsPerAddress:
      limits.connectionsPerAddress ?? Math.max(16_000, Math.ceil((limits.total * 16) / 15)),
    isSharedAddress: (address) => proxies.includes(address),
    idleSessionBytes: Math.ceil(limits.bufferedMiB * 2 ** 20 * IDLE_SESSIONS_SHARE),
    stallTimeoutMs: limits.headSeconds * 1000,
    idleTimeoutMs: limits.idleSeconds * 1000,
    minBodyBytesPerSecond: limits.minBodyBytesPerSecond,
  };
}

/** Only Linux says what it is. */
function descriptorLimit(): number {
  try {
    return Number(/^Max open files +(\d+)/m.exec(readFileSync('/proc/self/limits', 'utf8'))?.[1] ?? Infinity);
  } catch {
    return Infinity;
  }
}
