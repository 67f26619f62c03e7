import type { Address } from '../../contract/address.js';
import type { Endpoint } from '../confinement/endpoints.js';

const LOOPBACK = /^(?:localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\])$/;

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
  const target = resolve(location, endpoint, upstreamPath, address);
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

/** The same for a preview, where the verb's upstream path is at `address.prefix` of `previewOrigin`. */
export function mapLocationToOrigin(
  location: string,
  endpoint: Endpoint,
  upstreamPath: string,
  address: Address,
  previewOrigin: string,
): string {
  const target = resolve(location, endpoint, upstreamPath, address);
  // Whichever of the two: an app may join X-Forwarded-Proto to its own Host, or know nothing of TLS.
  if (target?.protocol !== 'http:' && target?.protocol !== 'https:') return location;
  const { hostname, host } = new URL(previewOrigin);
  const onOrigin = (path: string): string => previewOrigin + path + target.search + target.hash;
  const isPublic = target.hostname === hostname;
  // An app that was not sent this Host names it only to mean the browser's own address.
  if (isPublic && endpoint.authority !== host) return onOrigin(target.pathname);
  if (!isPublic && !namesApp(target, endpoint)) return location;
  const path = pathOnOrigin(pathAt(endpoint, target), upstreamPath, address.prefix);
  const isRelative = !/^(?:[a-z]+:|[/\\]{2})/i.test(location);
  return isRelative && path === target.pathname ? location : onOrigin(path);
}

/** Where a preview's origin serves one of the app's own paths. One that it does not serve is left alone. */
export function pathOnOrigin(path: string, upstreamPath: string, prefix: string): string {
  // An app that heeds X-Forwarded-Prefix has written it itself.
  if (prefix !== '' && restOf(path, prefix) !== undefined) return path;
  const tail = restOf(path, upstreamPath.replace(/\/$/, ''));
  return tail === undefined ? path : prefix + tail || '/';
}

/** Whether it is the app by a name that holds only inside the cluster, or inside its Pod. */
function namesApp({ protocol, host, hostname, port }: URL, endpoint: Endpoint): boolean {
  const own = new URL(endpoint.origin);
  if (host === own.host) return true;
  if (endpoint.type !== 'direct') return false;
  const isOwnPort = Number(port || (protocol === 'https:' ? 443 : 80)) === endpoint.port;
  return LOOPBACK.test(hostname) ? isOwnPort : hostname === own.hostname && port === '';
}

function resolve(
  location: string,
  { origin, basePath }: Upstream,
  upstreamPath: string,
  { tail, query }: Address,
): URL | null {
  const requested = URL.parse(escapeBytes(origin + basePath + joinPath(upstreamPath, tail) + query));
  return requested && URL.parse(escapeBytes(location), requested.href);
}

/** `services/proxy` puts its own path before the workload's. */
function pathAt({ basePath }: Upstream, { pathname }: URL): string {
  return restOf(pathname, basePath) ?? pathname;
}

/** A header's characters are bytes, which a URL parser would encode again as UTF-8. */
function escapeBytes(text: string): string {
  return text.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase()}`);
}

/** What follows `prefix` in `path`, if that is a whole number of segments. */
function restOf(path: string, prefix: string): string | undefined {
  const root = prefix.replace(/\/$/, '');
  return path === prefix || path.startsWith(`${root}/`) ? path.slice(root.length) : undefined;
}
