import { checkMethod } from '../../contract/contract.js';
import type { Call } from '../../core/call/call.js';
import type { ObjectRequest } from '../../core/call/object-request.js';
import type { Plan } from '../../core/call/plan.js';
import { allow } from '../../core/decision/decide.js';
import type { Planner } from '../../core/decision/planner.js';
import type { RequestHead } from '../../http/message.js';
import { signedOutPage, signOutPage, switchUserPage } from './pages/session-pages.js';
import { type Previews, visitOf } from './previews.js';
import { isSameGeneration, notSignedIn } from './rules.js';
import type { Claims } from './sessions.js';

export const OWN_PAGE = { type: 'preview', isAlwaysRecorded: true };

export function checkOwnMethod({ method, upgrade }: RequestHead, ...methods: string[]): void {
  checkMethod({ type: 'status', methods }, 'this address', method, upgrade);
}

/** The ticket's user must still be allowed the verb. */
export async function decideSignIn(
  head: RequestHead,
  { caller, scope }: Pick<ObjectRequest, 'caller' | 'scope'>,
  previews: Previews,
  planner: Planner,
): Promise<Plan> {
  checkOwnMethod(head, 'GET');
  const request = { caller, scope, method: 'GET', upgrade: undefined };
  const { instance } = await planner.read(caller, scope.ref.workspace, (context) => allow(request, context));
  return { ...OWN_PAGE, instance, serve: (call) => signIn(call, previews) };
}

export function decideSignOut(head: RequestHead, previews: Previews): Plan {
  checkOwnMethod(head, 'GET', 'POST');
  return { ...OWN_PAGE, serve: (call) => signOut(call, previews) };
}

/** Exchanges a ticket for a cookie, and takes the ticket out of the address bar. */
function signIn(call: Call, previews: Previews): void {
  const { origin } = visitOf(call);
  const ticket = previews.ticketIn(call.head);
  if (!ticket) throw notSignedIn();
  const found = previews.sessions.find(origin, call.head.headers);
  // The ticket has just been checked against the object, so a session of another generation has ended.
  const current = found && isSameGeneration(found.terms, ticket.terms) ? found : undefined;
  // Not even "none" shows that the person meant it: an address that they typed may have redirected here.
  const isConfirmed = (call.head.headers.get('sec-fetch-site') ?? 'same-origin') === 'same-origin';
  if (current && current.identity.user !== ticket.identity.user && !isConfirmed) {
    const users = { currentUser: shownUser(current), newUser: shownUser(ticket) };
    previews.showPage(call, 200, switchUserPage({ ...users, ticket: ticket.text }));
    return;
  }
  const isKept = current && addsNothing(ticket, current);
  const cookie = isKept ? [] : ['Set-Cookie', previews.sessions.begin(origin, ticket)];
  previews.respond(call, 302, ['Location', origin + ticket.path, ...cookie]);
}

/** A share link's maker is never named to its visitors. */
function shownUser({ identity, terms }: Claims): string | undefined {
  return terms.isShared ? undefined : identity.user;
}

/** Whether it is a share link over its maker's own session, or over that of a link of theirs that lasts longer. */
function addsNothing(ticket: Claims, session: Claims): boolean {
  const who = ({ identity: { user, uid, groups } }: Claims): string => JSON.stringify([user, uid, groups]);
  if (!ticket.terms.isShared || who(ticket) !== who(session)) return false;
  return !session.terms.isShared || session.terms.expiresAt >= ticket.terms.expiresAt;
}

/** Another origin can lead a person here, but only the person can sign out. */
function signOut(call: Call, previews: Previews): void {
  const { method, headers } = call.head;
  const site = headers.get('sec-fetch-site');
  // The guards have refused any other origin's POST.
  const isConfirmed = method === 'POST' || site === 'same-origin' || site === 'none';
  if (isConfirmed) previews.showPage(call, 200, signedOutPage(), ['Set-Cookie', previews.sessions.end()]);
  else previews.showPage(call, 200, signOutPage());
}
