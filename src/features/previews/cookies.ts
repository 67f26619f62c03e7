import type { HeaderList } from '../../http/message.js';

const NAME = '__Host-sluice-preview';
/** What browsers allow a cookie's name and value together. */
export const MAX_SESSION_CHARS = 4096 - NAME.length - 1;
/** A cookie with no name is sent back as its bare value, so that may not spell the name either. */
const GATEWAYS_OWN = /^[\s=]*__host-sluice-preview\s*(?:[=;]|$)/i;
const DOMAIN = /^\s*domain\s*(?:=|$)/i;
const PATH = /^(\s*path\s*=\s*)(\/\S+)/i;
const SESSION = /(?:^|;)[ \t]*__Host-sluice-preview=([^;\s]*)/g;

/** A browser has two at most: one that is partitioned, and one that is not. */
export function sessionsIn(headers: HeaderList): string[] {
  const found = [...headers.all('cookie').join(';').matchAll(SESSION)];
  return found.slice(0, 2).map(([, value = '']) => value);
}

export function sessionCookie(value: string, maxAgeSeconds: number, isEmbeddable: boolean): string {
  const sameSite = isEmbeddable ? 'SameSite=None; Partitioned' : 'SameSite=Lax';
  // Priority makes it the last to go when an app sets more cookies than the browser keeps.
  return `${NAME}=${value}; Path=/; Max-Age=${maxAgeSeconds}; Secure; HttpOnly; ${sameSite}; Priority=High`;
}

/** A `Cookie` header, less the gateway's cookie. It may be empty. */
export function cookiesForApp(header: string): string {
  const others = header.split(';').filter((cookie) => !GATEWAYS_OWN.test(cookie));
  return others.join(';').trimStart();
}

/** An app's `Set-Cookie`, kept to its own host. Empty if it would touch the gateway's cookie. `Path=/` is not mapped. */
export function cookieFromApp(header: string, mapPath: (path: string) => string): string {
  if (GATEWAYS_OWN.test(header)) return '';
  const [cookie, ...attributes] = header.split(';');
  const kept = attributes
    .filter((attribute) => !DOMAIN.test(attribute))
    .map((attribute) => attribute.replace(PATH, (_, name: string, path: string) => name + mapPath(path)));
  return [cookie, ...kept].join(';');
}
