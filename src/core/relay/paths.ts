import type { Address } from '../../contract/address.js';
import type { Endpoint } from '../confinement/endpoints.js';

type Upstream = Pick<Endpoint, 'origin' | 'basePath'>;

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
  endpoint: Upstream,
  upstreamPath: string,
  address: Address,
): string {
  const { origin, basePath } = endpoint;
  const target = resolveLocation(location, endpoint, upstreamPath, address);
  if (!target || target.origin !== new URL(origin).origin) return location;

  const path = pathAt(endpoint, target);
  // A workload that heeds X-Forwarded-Prefix has written the verb's address itself.
  const tail = restOf(path, address.prefix) ?? restOf(path, upstreamPath);
  if (tail === undefined) return basePath ? path + target.search + target.hash : location;

  const up = '../'.repeat(address.tail.split('/').length - 1) || './';
  const component = address.componentInQuery
    ? `${target.search ? '&' : '?'}component=${address.component}`
    : '';
  return `${up}${address.verb}${tail}${target.search}${component}${target.hash}`;
}

export function resolveLocation(
  location: string,
  { origin, basePath }: Upstream,
  upstreamPath: string,
  { tail, query }: Address,
): URL | null {
  const requested = URL.parse(escapeBytes(origin + basePath + joinPath(upstreamPath, tail) + query));
  return requested && URL.parse(escapeBytes(location), requested.href);
}

/** `services/proxy` puts its own path before the workload's. */
export function pathAt({ basePath }: Upstream, { pathname }: URL): string {
  return restOf(pathname, basePath) ?? pathname;
}

/** A header's characters are bytes, which a URL parser would encode again as UTF-8. */
function escapeBytes(text: string): string {
  return text.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`);
}

/** What follows `prefix` in `path`, if that is a whole number of segments. */
export function restOf(path: string, prefix: string): string | undefined {
  const root = prefix.replace(/\/$/, '');
  return path === prefix || path.startsWith(`${root}/`) ? path.slice(root.length) : undefined;
}
