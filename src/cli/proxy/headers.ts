import type { IncomingHttpHeaders } from 'node:http';
import { withoutBearer } from '../../core/relay/headers.js';
import { headersForBrowser, isolationHeaders } from '../../protocol/browser-headers.js';
import { ISOLATION, type Visit } from './origins.js';
import { locationAt, pathAtRoot } from './targets.js';

export type Headers = Record<string, string | string[]>;

const HOP_BY_HOP = 'connection|keep-alive|te|trailer|transfer-encoding|upgrade|proxy-.*';
// With the user's credential beside them, the API server or the gateway would act on these.
const CLAIMS =
  'authorization|sluice-.*|impersonate-.*|x-remote-.*|audit-id|(?:x-)?forwarded(?:-.*)?|x-real-ip';
const NOT_FROM_CALLERS = new RegExp(`^(?:${HOP_BY_HOP}|${CLAIMS}|host|expect|http2-settings)$`);
const NOT_FOR_CALLERS = new RegExp(`^(?:${HOP_BY_HOP})$`);

/** Whether a caller's header of this name, in lower case, may go with the user's credential. */
export function isForGateway(name: string): boolean {
  return !NOT_FROM_CALLERS.test(name.replaceAll('_', '-'));
}

/** The caller's headers that may go with the user's credential. */
export function headersForGateway(headers: IncomingHttpHeaders, { isOwn }: Visit): Headers {
  const passed = entriesExcept(NOT_FROM_CALLERS, headers).flatMap(([name, value]) => {
    if (name === 'cookie' && !isOwn) return [];
    if (name !== 'sec-websocket-protocol') return [[name, value]];
    const offered = withoutBearer(value).join(', ');
    return offered ? [[name, offered]] : [];
  });
  return grouped(passed.flat());
}

/** The headers of an answer to the URL `requested`, which is below the verb's `address`. */
export function headersForCaller(
  headers: IncomingHttpHeaders,
  { origin, isOwn }: Visit,
  requested: string,
  address: string,
): Headers {
  const passed = entriesExcept(NOT_FOR_CALLERS, headers).flatMap(([name, value]) => {
    if (name === 'set-cookie' && !isOwn) return [];
    return [name, name === 'location' ? locationAt(origin, value, requested, address) : value];
  });
  const safe = headersForBrowser(passed, (path) => pathAtRoot(path, address));
  return grouped([...safe, ...isolationHeaders(ISOLATION)]);
}

/** One for each line. Those that `Connection` names are left out too, and `_` counts as `-`. */
function entriesExcept(dropped: RegExp, headers: IncomingHttpHeaders): [string, string][] {
  const named = `${headers.connection ?? ''}`.split(',').map((name) => name.trim().toLowerCase());
  return Object.entries(headers)
    .filter(([name]) => !dropped.test(name.replaceAll('_', '-')) && !named.includes(name))
    .flatMap(([name, values = []]) => [values].flat().map((value): [string, string] => [name, value]));
}

export function grouped(raw: readonly string[]): Headers {
  const headers = new Map<string, string | string[]>();
  for (let index = 0; index < raw.length; index += 2) {
    const [name, value] = [(raw[index] as string).toLowerCase(), raw[index + 1] as string];
    const earlier = headers.get(name);
    headers.set(name, earlier === undefined ? value : [earlier, value].flat());
  }
  return Object.fromEntries(headers);
}

/** The head of a message, as it is written on a bare connection. */
export function headOf(firstLine: string, headers: IncomingHttpHeaders): Buffer {
  const lines = Object.entries(headers).flatMap(([name, values = []]) =>
    [values].flat().map((value) => `${name}: ${value}`),
  );
  return Buffer.from([firstLine, ...lines, '', ''].join('\r\n'), 'latin1');
}
