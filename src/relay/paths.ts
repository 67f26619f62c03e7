import type { Address } from '../contract/address.js';
import type { Endpoint } from '../contract/endpoints.js';

/** The verb's upstream path and the tail, with one slash between. */
export function joinPath(upstreamPath: string, tail: string): string {
  return tail !== '' && upstreamPath.endsWith('/') ? upstreamPath + tail.slice(1) : upstreamPath + tail;
}

/**
 * A `Location` under the verb's upstream path, as the caller can follow it; any other is left alone.
 * The result is relative, so that it also holds behind a proxy that adds a prefix.
 */
export function mapLocation(
  location: string,
  { origin, basePath }: Pick<Endpoint, 'origin' | 'basePath'>,
  upstreamPath: string,
  address: Address,
): string {
  const requested = URL.parse(origin + basePath + joinPath(upstreamPath, address.tail) + address.query);
  const target = requested && URL.parse(location, requested.href);
  if (!target || target.origin !== requested.origin) return location;

  // `services/proxy` puts its own path before the workload's.
  const path = restOf(target.pathname, basePath) ?? target.pathname;
  // A workload that heeds X-Forwarded-Prefix has written the verb's address itself.
  const tail = restOf(path, address.prefix) ?? restOf(path, upstreamPath);
  if (tail === undefined) return basePath ? path + target.search + target.hash : location;

  const up = '../'.repeat(address.tail.split('/').length - 1) || './';
  const component = address.componentInQuery
    ? `${target.search ? '&' : '?'}component=${address.component}`
    : '';
  return `${up}${address.verb}${tail}${target.search}${component}${target.hash}`;
}

/** What follows `prefix` in `path`, if that is a whole number of segments. */
function restOf(path: string, prefix: string): string | undefined {
  const root = prefix.replace(/\/$/, '');
  return path === prefix || path.startsWith(`${root}/`) ? path.slice(root.length) : undefined;
}
