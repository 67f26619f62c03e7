// Which of a browser's requests may reach an app that is not trusted. Previews and `sluice proxy` share these rules.
import { Refusal } from '../contract/refusal.js';

interface RequestHead {
  readonly method: string;
  readonly headers: { get(name: string): string | undefined };
  readonly upgrade: string | undefined;
}

export interface Isolation {
  readonly frameAncestors: readonly string[];
  readonly serviceWorkers: boolean;
}

/** What a refusal calls the app, and who decides on its service workers. */
const PREVIEW_WORDS = { app: 'preview', workers: 'previews.serviceWorkers' };

/** The request came from another origin's page. No right would have let it in. */
export class ForeignRequest extends Refusal {
  constructor(message: string) {
    super(403, 'authorize', message);
  }
}

/**
 * Refuses what another page in the same browser has asked for. Previews are siblings under one site, so the
 * session's cookie goes with their requests to each other, whatever its SameSite.
 */
export function checkInitiator(
  head: RequestHead,
  origin: string,
  settings: Isolation,
  { app, workers } = PREVIEW_WORDS,
): void {
  const { headers, upgrade } = head;
  const sender = headers.get('origin');
  // A page whose referrer policy is no-referrer posts its own forms with "null".
  const isOwn = sender === origin || (sender === 'null' && headers.get('sec-fetch-site') === 'same-origin');
  if (sender !== undefined && !isOwn)
    throw new ForeignRequest(`another origin may not send requests to a ${app}`);
  if (upgrade !== undefined && sender !== origin)
    throw new ForeignRequest(`a WebSocket needs the ${app}'s own Origin`);
  if (isFromElsewhere(head) && !isVisit(head, settings))
    throw new ForeignRequest(`another origin may only link to a ${app}`);
  // A sibling's prefetch looks like an address that was typed.
  if (headers.get('sec-purpose') !== undefined)
    throw new Refusal(403, 'authorize', `a ${app} may not be prefetched`);
  if (headers.get('service-worker') !== undefined && !settings.serviceWorkers)
    throw new Refusal(403, 'authorize', `service workers are turned off (${workers})`);
}

function isFromElsewhere({ headers }: RequestHead): boolean {
  const site = headers.get('sec-fetch-site');
  return site !== undefined && site !== 'same-origin' && site !== 'none';
}

/** Whether a person will see the answer. */
export function isNavigation({ headers, upgrade }: RequestHead): boolean {
  const mode = headers.get('sec-fetch-mode');
  if (mode !== undefined) return mode === 'navigate';
  return upgrade === undefined && headers.get('accept')?.startsWith('text/html') === true;
}

function isVisit({ method, headers }: RequestHead, settings: Isolation): boolean {
  if (method !== 'GET' || headers.get('sec-fetch-mode') !== 'navigate') return false;
  const destination = headers.get('sec-fetch-dest');
  if (destination === 'iframe') return settings.frameAncestors.length > 0;
  // A navigation that a service worker has passed on.
  if (destination === 'empty') return settings.serviceWorkers;
  return destination === 'document';
}
