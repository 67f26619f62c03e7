import type { Address } from '../../contract/address.js';
import type { Endpoint } from '../../core/confinement/endpoints.js';
import { pathAt, resolveLocation, restOf } from '../../core/relay/paths.js';

const LOOPBACK = /^(?:localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\])$/;

/** A `Location` as the browser can follow it, where the verb's upstream path is at `address.prefix` of `previewOrigin`. */
export function mapLocationToOrigin(
  location: string,
  endpoint: Endpoint,
  upstreamPath: string,
  address: Address,
  previewOrigin: string,
): string {
  const target = resolveLocation(location, endpoint, upstreamPath, address);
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
