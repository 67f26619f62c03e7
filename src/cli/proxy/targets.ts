import { unescape as decode } from 'node:querystring';
import { checkTail, splitTarget } from '../../contract/address.js';
import { Refusal } from '../../contract/refusal.js';
import { restOf } from '../../core/relay/paths.js';

/** An API server drops the whole of a query that has too many, and so the component. */
const MAX_PARAMETERS = 1000;
const ORIGIN_FORM = /^\/[!"$-~]*$/;
const ABSOLUTE = /^(?:[a-z][a-z\d+.-]*:|[/\\]{2})/i;

/** Refuses a target that could lead anywhere but below the verb. */
export function checkTarget(target: string): void {
  if (!ORIGIN_FORM.test(target))
    throw new Refusal(400, 'parse', 'the target must be a path in ASCII, with no "#"');
  const [path, query] = splitTarget(target);
  checkTail(path);
  const parameters = query.slice(1).split(/[&;]/);
  if (parameters.length > MAX_PARAMETERS)
    throw new Refusal(400, 'parse', `the query has over ${MAX_PARAMETERS} parameters`);
  if (parameters.some(namesComponent))
    throw new Refusal(400, 'parse', 'the query may not have "component", which the gateway reads; use -c');
}

/** An API server decodes names before the gateway reads them. */
function namesComponent(parameter: string): boolean {
  return decode(parameter.split('=', 1)[0] ?? '') === 'component';
}

/** What to ask the gateway for. `address` is the verb's own, whose query may name the component. */
export function targetAt(address: string, target: string): string {
  const [prefix, component] = splitTarget(address);
  const [path, query] = splitTarget(target);
  const rest = query && component ? `${query}&${component.slice(1)}` : query || component;
  return prefix + pathAtRoot(path, address) + rest;
}

/** An app that heeds X-Forwarded-Prefix writes the verb's address into its links, redirects and cookies. */
export function pathAtRoot(path: string, address: string): string {
  return (restOf(path, splitTarget(address)[0]) ?? path) || '/';
}

/** A `Location` that answered `requested`, as a caller at `origin` can follow it. */
export function locationAt(origin: string, location: string, requested: string, address: string): string {
  // A header's characters are bytes, which a URL parser would encode again as UTF-8.
  const escaped = location.replace(/[\x80-\xff]/g, (byte) => `%${byte.charCodeAt(0).toString(16)}`);
  const url = URL.parse(escaped, requested);
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') return location;
  const path = pathAtRoot(url.pathname, address);
  // An app that heeds X-Forwarded-Host names the gateway.
  const namesGateway = ABSOLUTE.test(location) && url.host === new URL(requested).host;
  if (path === url.pathname && !namesGateway) return location;
  const parameters = url.search.slice(1).split('&');
  const query = parameters.filter((parameter) => !namesComponent(parameter)).join('&');
  return `${origin}${path}${query && `?${query}`}${url.hash}`;
}
