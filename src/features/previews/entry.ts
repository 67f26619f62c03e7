import { type Address, checkTail, splitTarget } from '../../contract/address.js';
import { userCaller } from '../../contract/caller.js';
import type { VerbAddress } from '../../contract/contract.js';
import { isVerbName } from '../../contract/names.js';
import { locate } from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';
import type { Call, HeaderPolicy, NotRunningPolicy } from '../../core/call/call.js';
import type { Entry } from '../../core/call/entry.js';
import type { Core } from '../../core/core.js';
import type { TrustedProxies } from '../../core/relay/forwarded.js';
import { headersForCaller, headersForWorkload } from '../../core/relay/headers.js';
import { checkInitiator, isNavigation } from '../../protocol/browser-guards.js';
import { headersForBrowser } from '../../protocol/browser-headers.js';
import { TOKEN_PREFIX } from '../../protocol/tokens.js';
import { previewGrant } from './grant.js';
import { headersForApp } from './headers.js';
import { OPEN_PATH, OWN_PATHS, SIGN_OUT_PATH } from './links.js';
import { mapLocationToOrigin, pathOnOrigin } from './locations.js';
import { NOTES, type Previews, visitOf } from './previews.js';
import { showRefusal } from './refusals.js';
import { notSignedIn } from './rules.js';
import type { Session } from './sessions.js';
import { decideSignIn, decideSignOut } from './sign-in.js';

const SLUICE_TOKEN = new RegExp(`^bearer +${TOKEN_PREFIX}`, 'i');
const CALL_PATH = /^(\/\.sluice\/(?:verbs|components\/([^/]+))\/([^/]+))(\/.*)?$/;

/** A browser on a preview's origin. Its cookie or its ticket says which verb of which object that is. */
export function previewEntry({ config, planner, proxies }: Core, previews: Previews): Entry {
  const { origins, sessions, settings } = previews;
  return {
    ownsHost: true,
    matches: ({ host }) => origins.ofHost(host) !== undefined,

    locate(call) {
      const { head } = call;
      const origin = origins.ofHost(head.host) ?? '';
      checkInitiator(head, origin, settings);
      const [path, query] = splitTarget(head.target);
      const session = path === OPEN_PATH ? redeem(call, previews) : sessions.find(origin, head.headers);
      if (!session) throw notSignedIn();
      call.visit = { origin, session };
      call.isSharedCredential = session.terms.isShared;
      call.notes = session.terms.isShared ? NOTES.share : NOTES.session;

      const isOwnPath = OWN_PATHS.test(path);
      const called = isOwnPath ? callAt(path) : undefined;
      call.address = {
        prefix: '',
        tail: path,
        query,
        componentInQuery: false,
        ...session.address,
        ...called,
      };
      const { component, verb, tail } = call.address;
      const ref = locate(call.address, config.catalog);
      call.workspace = ref.workspace;
      const grant = previewGrant(previews, session.terms, called && session.address);
      const scope = { ref, component, verb, grant };
      if (path === OPEN_PATH) return (caller) => decideSignIn(head, { caller, scope }, previews, planner);
      if (path === SIGN_OUT_PATH) return async () => decideSignOut(head, previews);
      if ((isOwnPath && !called) || !path.startsWith('/')) throw new Refusal(404, 'parse', 'no such page');
      checkTail(tail);
      return scope;
    },

    authenticate: (call) => visitOf(call).session.caller,
    headers: headerPolicy(previews, proxies),
    showError: (call, refusal) => showRefusal(call, refusal, previews, config.catalog),
    whenNotRunning,
  };
}

/** Another verb of the same object, at `/.sluice/verbs/VERB/…` or `/.sluice/components/COMPONENT/VERB/…`. */
function callAt(path: string): (VerbAddress & Pick<Address, 'prefix' | 'tail'>) | undefined {
  const [, prefix, component, verb = '', tail = ''] = CALL_PATH.exec(path) ?? [];
  const isValid = isVerbName(verb) && (component === undefined || isVerbName(component));
  return prefix && isValid ? { component, verb, prefix, tail } : undefined;
}

function whenNotRunning({ head }: Call): NotRunningPolicy {
  // A dev server's client reconnects by itself, for as long as its tab is open.
  if (head.upgrade !== undefined) return 'refuse';
  // The waking page reloads itself, which would lose a form.
  return head.method === 'GET' && isNavigation(head) ? 'start' : 'wait';
}

function redeem({ head }: Call, previews: Previews): Session | undefined {
  const ticket = previews.ticketIn(head);
  return ticket && previews.sessions.isLive(ticket)
    ? { ...ticket, caller: userCaller(ticket.identity) }
    : undefined;
}

function headerPolicy({ isolation, transport }: Previews, proxies: TrustedProxies): HeaderPolicy {
  // The API server's proxy would take the app's Authorization for its own.
  const passesAuthorization = transport.isDirect;
  return {
    request(call) {
      const passed = headersForWorkload(call, call.objectAddress.prefix, proxies);
      const headers = headersForApp(passed, visitOf(call).origin);
      const authorization = call.head.headers.first('authorization');
      const isForApp = authorization !== undefined && !SLUICE_TOKEN.test(authorization);
      if (isForApp && passesAuthorization) headers.push('Authorization', authorization);
      return headers;
    },
    response(call, headers, endpoint, upstreamPath) {
      const passed = headersForCaller(headers, (location) =>
        mapLocationToOrigin(location, endpoint, upstreamPath, call.objectAddress, visitOf(call).origin),
      );
      const mapPath = (path: string): string => pathOnOrigin(path, upstreamPath, call.objectAddress.prefix);
      return headersForBrowser(passed, mapPath).concat(isolation);
    },
  };
}
