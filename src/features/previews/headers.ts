import type { RawHeaders } from '../../http/message.js';
import { cookiesForApp, rewrite } from '../../protocol/browser-headers.js';
import { OPEN_PATH } from './links.js';

/** A verb's request headers, as they are on the app's own origin. */
export function headersForApp(passed: RawHeaders, origin: string): RawHeaders {
  const [scheme = '', host = ''] = origin.split('://');
  return rewrite(passed, (name, value) => {
    if (name === 'cookie') return cookiesForApp(value) || undefined;
    if (name === 'referer') return value.includes(OPEN_PATH) ? undefined : value;
    if (name === 'x-forwarded-host') return host;
    if (name === 'x-forwarded-proto') return scheme;
    return name === 'x-forwarded-prefix' && value === '' ? undefined : value;
  });
}
