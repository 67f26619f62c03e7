import type { Address } from '../contract/address.js';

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
  origin: string,
  upstreamPath: string,
  address: Address,
): string {
  const requested = URL.parse(origin + joinPath(upstreamPath, address.tail) + address.query);
  const target = requested && URL.parse(location, requested.href);
  if (!target || target.origin !== requested.origin) return location;

  const root = upstreamPath.replace(/\/$/, '');
  if (target.pathname !== upstreamPath && !target.pathname.startsWith(`${root}/`)) return location;

  const up = '../'.repeat(address.tail.split('/').length - 1) || './';
  const component = address.componentInQuery
    ? `${target.search ? '&' : '?'}component=${address.component}`
    : '';
  return `${up}${address.verb}${target.pathname.slice(root.length)}${target.search}${component}${target.hash}`;
}
