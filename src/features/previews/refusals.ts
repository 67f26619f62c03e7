import { splitTarget } from '../../contract/address.js';
import type { Catalog } from '../../contract/object-ref.js';
import { Blocked, NotRunning, Outage, Refusal } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
import { Forward } from '../../core/relay/forward.js';
import { ForeignRequest, isNavigation } from '../../protocol/browser-guards.js';
import { OPEN_PATH, OWN_PATHS, SIGN_OUT_PATH } from './links.js';
import { refusalPage, type Trouble } from './pages/refusal-pages.js';
import type { Previews } from './previews.js';

/** All that a share link's visitor is told. The real causes name the maker, namespaces and the operator's reasons. */
const FOR_VISITORS: Readonly<Record<Trouble, string>> = {
  signedOut: 'this share link has ended',
  foreign: 'another origin may only link to a preview',
  denied: 'this share link no longer works, or does not allow that',
  blocked: 'this share link no longer works, or does not allow that',
  waking: 'the app is waking',
  down: 'the app is not answering',
  unreachable: 'the app cannot be reached just now',
  busy: 'there are too many requests',
  other: 'the request could not be served',
};

/** A page for a person, and a `Status` for a script. */
export function showRefusal(call: Call, refusal: Refusal, previews: Previews, catalog: Catalog): void {
  const { head, id: requestId, upstream } = call;
  const { code: status, step } = refusal;
  const headers = Object.entries(refusal.headers()).flat();
  const isVisitor = call.visit?.session.terms.isShared === true;
  const trouble = troubleOf(refusal);
  const isAboutRequest = step === 'parse' || step === 'method';
  const shown = isVisitor && !isAboutRequest ? new Refusal(status, step, FOR_VISITORS[trouble]) : refusal;
  if (!isNavigation(head)) {
    previews.respond(call, status, ['Content-Type', 'application/json', ...headers], shown.body());
    return;
  }
  const next = status === 401 && head.method === 'GET' ? signInLocation(call, previews) : undefined;
  if (next) {
    previews.respond(call, 302, ['Location', next]);
    return;
  }
  const mayHaveSent = upstream instanceof Forward && upstream.mayHaveSent;
  const page = refusalPage({
    status,
    trouble,
    message: shown.message,
    requestId,
    isVisitor,
    form: head.method === 'GET' ? undefined : mayHaveSent ? 'unknown' : 'unsent',
    // A retry comes from this origin, so it would open a link without the question about switching.
    mayRetry: !head.target.startsWith(OPEN_PATH),
    logCommand: isVisitor ? undefined : logCommand(call, catalog),
  });
  previews.showPage(call, status, page, headers);
}

function troubleOf(refusal: Refusal): Trouble {
  const { code } = refusal;
  if (refusal instanceof ForeignRequest) return 'foreign';
  if (refusal instanceof Blocked) return 'blocked';
  if (refusal instanceof NotRunning && refusal.state === 'waking') return 'waking';
  if (code === 401) return 'signedOut';
  if (code === 403) return 'denied';
  if (code === 429) return 'busy';
  if (code === 409 || refusal instanceof Outage) return 'unreachable';
  return code >= 502 ? 'down' : 'other';
}

/** Where to send a browser whose link or session has ended. Neither the app nor the portal is told a ticket. */
function signInLocation({ head }: Call, previews: Previews): string | undefined {
  const { origins, sessions, settings } = previews;
  const origin = origins.ofHost(head.host) ?? '';
  const [path] = splitTarget(head.target);
  const wanted = origin + (OWN_PATHS.test(path) ? (previews.ticketIn(head)?.path ?? '/') : head.target);
  if (path === OPEN_PATH && sessions.find(origin, head.headers)) return wanted;
  if (!settings.signInUrl || path === SIGN_OUT_PATH) return undefined;
  const url = new URL(settings.signInUrl);
  url.searchParams.set('rd', wanted);
  return url.href;
}

/** Undefined if the contract is at hand, and has no log. Every part is a checked name, so none needs quoting. */
function logCommand({ request, instance }: Call, catalog: Catalog): string | undefined {
  if (!request) return undefined;
  const { ref, component } = request.scope;
  const contract = instance?.contract ?? ref.kind.contract;
  const owners = contract && [contract.verbs, ...contract.components.values()];
  if (owners?.some((verbs) => verbs.has('log')) === false) return undefined;
  const hasOwnLog = component !== undefined && contract?.components.get(component)?.has('log') !== false;
  const target = ref.kind.resource === 'instances' ? ref.name : `${ref.kind.resource}/${ref.name}`;
  return [
    `sluice logs ${target}`,
    ref.namespace && `-n ${ref.namespace}`,
    hasOwnLog && `-c ${component}`,
    catalog.workspace === undefined && `--workspace ${ref.workspace}`,
  ]
    .filter(Boolean)
    .join(' ');
}
