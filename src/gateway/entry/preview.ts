import type { Config } from '../../config/load.js';
import { checkTail, splitTarget } from '../../contract/address.js';
import { userCaller } from '../../contract/caller.js';
import { locate } from '../../contract/object-ref.js';
import { notSignedIn } from '../../contract/preview.js';
import { Refusal } from '../../contract/refusal.js';
import type { Scope } from '../../decision/access-request.js';
import { callAt } from '../../preview/calls.js';
import { checkInitiator, isNavigation } from '../../preview/guards.js';
import { headersForApp, headersForBrowser } from '../../preview/headers.js';
import { OPEN_PATH, OWN_PATHS, SIGN_OUT_PATH } from '../../preview/links.js';
import type { Previews } from '../../preview/previews.js';
import type { Session } from '../../preview/sessions.js';
import type { TrustedProxies } from '../../relay/forwarded.js';
import { headersForCaller, headersForWorkload } from '../../relay/headers.js';
import { mapLocationToOrigin, pathOnOrigin } from '../../relay/paths.js';
import type { Call } from '../call.js';
import type { Entry, HeaderPolicy, WakePolicy } from './entry.js';
import { showRefusal } from './preview-refusals.js';

/** A browser on a preview's origin. Its cookie or its ticket says which verb of which object that is. */
export function preview(config: Config, previews: Previews, proxies: TrustedProxies): Entry {
  const { origins, sessions, settings } = previews;
  return {
    matches: ({ host }) => origins.ofHost(host) !== undefined,

    locate(call): Scope {
      const { head } = call;
      const origin = origins.ofHost(head.host) ?? '';
      checkInitiator(head, origin, settings);
      const [path, query] = splitTarget(head.target);
      const session = path === OPEN_PATH ? redeem(call, previews) : sessions.find(origin, head.headers);
      if (!session) throw notSignedIn();
      call.visit = { origin, session };

      const isOwnPath = OWN_PATHS.test(path);
      const called = isOwnPath ? callAt(path) : undefined;
      const { workspace, namespace, resource, name } = session.address;
      const { component, verb } = called ?? session.address;
      const tail = called?.tail ?? path;
      call.address = {
        workspace,
        namespace,
        resource,
        name,
        component,
        verb,
        prefix: called?.prefix ?? '',
        tail,
        query,
        componentInQuery: false,
      };
      const ref = locate(call.address, config.catalog);
      call.workspace = ref.workspace;
      const calledFrom = called && session.address;
      const scope = { type: 'object', ref, component, verb, preview: session.terms, calledFrom } as const;
      if (path === OPEN_PATH) return { type: 'previewSignIn', of: scope };
      if (path === SIGN_OUT_PATH) return { type: 'previewSignOut' };
      if ((isOwnPath && !called) || !path.startsWith('/')) throw new Refusal(404, 'parse', 'no such page');
      checkTail(tail);
      return scope;
    },

    authenticate: (call) => call.previewVisit.session.caller,
    headers: headerPolicy(config, previews, proxies),
    showError: (call, refusal) => showRefusal(call, refusal, previews, config.catalog),
    wakePolicy,
  };
}

function wakePolicy({ head }: Call): WakePolicy {
  // A dev server's client reconnects by itself, for as long as its tab is open.
  if (head.upgrade !== undefined) return 'never';
  // The waking page reloads itself, which would lose a form.
  return head.method === 'GET' && isNavigation(head) ? 'start' : 'wait';
}

function redeem({ head }: Call, previews: Previews): Session | undefined {
  const ticket = previews.ticketIn(head);
  return ticket && previews.sessions.isLive(ticket)
    ? { ...ticket, caller: userCaller(ticket.identity) }
    : undefined;
}

function headerPolicy(
  { kubernetes }: Config,
  { isolation }: Previews,
  proxies: TrustedProxies,
): HeaderPolicy {
  // The API server's proxy would take the app's Authorization for its own.
  const passesAuthorization = kubernetes?.transport !== 'apiserver';
  return {
    request(call) {
      const passed = headersForWorkload(call, call.objectAddress.prefix, proxies);
      const headers = headersForApp(passed, call.previewVisit.origin);
      const authorization = call.head.headers.first('authorization');
      if (authorization !== undefined && passesAuthorization) headers.push('Authorization', authorization);
      return headers;
    },
    response(call, headers, endpoint, upstreamPath) {
      const passed = headersForCaller(headers, (location) =>
        mapLocationToOrigin(location, endpoint, upstreamPath, call.objectAddress, call.previewVisit.origin),
      );
      const mapPath = (path: string): string => pathOnOrigin(path, upstreamPath, call.objectAddress.prefix);
      return headersForBrowser(passed, mapPath).concat(isolation);
    },
  };
}
