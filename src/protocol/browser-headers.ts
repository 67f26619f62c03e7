// What an app that is not trusted may tell a browser. Previews and `sluice proxy` share these rules.
import type { Isolation } from './browser-guards.js';

/** Names and values in turn. */
type RawHeaders = string[];

const NOT_FROM_APPS = new RegExp(
  `^(?:${[
    // Caches in front of the gateway obey these before Cache-Control.
    '(?:.*-)?cdn-cache-control|surrogate-control|edge-control|x-accel-(?!buffering).*',
    // Siblings share the browser's cache, and a hit there never meets the guards.
    'access-control-allow-.*|cross-origin-resource-policy',
    // These outlast the answer. One would send a later ticket to another server; the other would report it.
    'alt-svc|nel',
  ].join('|')})$`,
);
const SHARED_CACHING = /^(?:public|private|s-maxage)\b/i;
const CLEARS_COOKIES = /cookies|\*/i;
/** A cookie with no name is sent back as its bare value, so that may not spell the name either. */
const GATEWAYS_OWN = /^[\s=]*__host-sluice-preview\s*(?:[=;]|$)/i;
const DOMAIN = /^\s*domain\s*(?:=|$)/i;
const PATH = /^(\s*path\s*=\s*)(\/\S+)/i;
const LIST_ITEM = /(?:"[^"]*"|[^,"])+/g;

/** An app's response headers, less all that could reach past its own origin or its own visitor. */
export function headersForBrowser(passed: RawHeaders, mapPath: (path: string) => string): RawHeaders {
  const caching = ['private'];
  const headers = rewrite(passed, (name, value) => {
    if (name === 'set-cookie') return cookieFromApp(value, mapPath) || undefined;
    if (name === 'clear-site-data') return itemsExcept(CLEARS_COOKIES, value).join(', ') || undefined;
    if (name !== 'cache-control') return NOT_FROM_APPS.test(name) ? undefined : value;
    caching.push(...itemsExcept(SHARED_CACHING, value));
    return undefined;
  });
  headers.push('Cache-Control', caching.join(', '));
  return headers;
}

/** For every answer on an app's origin. A frame's request does not name its parent, so the browser must check that. */
export function isolationHeaders({ frameAncestors }: Isolation): RawHeaders {
  const policy = ["frame-ancestors 'self'", ...frameAncestors].join(' ');
  return ['Content-Security-Policy', policy, 'Cross-Origin-Resource-Policy', 'same-origin'];
}

/** A `Cookie` header, less the gateway's cookie. It may be empty. */
export function cookiesForApp(header: string): string {
  const others = header.split(';').filter((cookie) => !GATEWAYS_OWN.test(cookie));
  return others.join(';').trimStart();
}

/** An app's `Set-Cookie`, kept to its own host. Empty if it would touch the gateway's cookie. `Path=/` is not mapped. */
function cookieFromApp(header: string, mapPath: (path: string) => string): string {
  if (GATEWAYS_OWN.test(header)) return '';
  const [cookie, ...attributes] = header.split(';');
  const kept = attributes
    .filter((attribute) => !DOMAIN.test(attribute))
    .map((attribute) => attribute.replace(PATH, (_, name: string, path: string) => name + mapPath(path)));
  return [cookie, ...kept].join(';');
}

function itemsExcept(dropped: RegExp, list: string): string[] {
  const items = list.match(LIST_ITEM)?.map((item) => item.trim()) ?? [];
  return items.filter((item) => item !== '' && !dropped.test(item));
}

/** `edit` is given each name in lowercase, and drops a header with undefined. */
export function rewrite(
  headers: RawHeaders,
  edit: (name: string, value: string) => string | undefined,
): RawHeaders {
  const kept: RawHeaders = [];
  for (let index = 0; index < headers.length; index += 2) {
    const name = headers[index] as string;
    const value = edit(name.toLowerCase(), headers[index + 1] as string);
    if (value !== undefined) kept.push(name, value);
  }
  return kept;
}
