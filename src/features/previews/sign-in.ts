import { userCaller } from '../../contract/caller.js';
import { checkMethod } from '../../contract/contract.js';
import { asRefusal, Refusal } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
import type { ObjectRequest } from '../../core/call/object-request.js';
import type { Plan } from '../../core/call/plan.js';
import { allow } from '../../core/decision/decide.js';
import type { Planner } from '../../core/decision/planner.js';
import type { RequestHead } from '../../http/message.js';
import { signedOutPage, signOutPage, switchUserPage, useBrowserPage } from './pages/session-pages.js';
import { type Previews, visitOf } from './previews.js';
import { isSameGeneration, notSignedIn } from './rules.js';
import type { Claims, Cookie } from './sessions.js';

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
async function signIn(call: Call, previews: Previews): Promise<void> {
  const { sessions, revocations } = previews;
  const { headers } = call.head;
  const { origin, session } = visitOf(call);
  const ticket = previews.ticketIn(call.head);
  if (!ticket) throw notSignedIn();
  const singleUse = ticket.terms.isShared ? undefined : sessions.revocableOf(ticket);
  if (singleUse && (await revocations.isRevoked(session.caller, singleUse))) throw notSignedIn();
  const current = await currentSession(call, ticket, previews);
  if (!call.isOpen) return;
  // A chat program fetches a link before its reader does, and often asks for HTML too.
  if (singleUse && headers.get('sec-fetch-mode') !== 'navigate')
    return previews.showPage(call, 200, useBrowserPage());
  // Not even "none" shows that the person meant it: an address that they typed may have redirected here.
  const isConfirmed = (headers.get('sec-fetch-site') ?? 'same-origin') === 'same-origin';
  if (current && current.identity.user !== ticket.identity.user && !isConfirmed) {
    const users = { currentUser: shownUser(current), newUser: shownUser(ticket) };
    return previews.showPage(call, 200, switchUserPage({ ...users, ticket: ticket.text }));
  }

  if (singleUse && !(await revocations.revoke(singleUse))) throw notSignedIn();
  const isKept = current && addsNothing(ticket, current);
  const before = current?.caller.issued;
  const id = singleUse && before?.list === singleUse.list ? before.id : undefined;
  const cookie = isKept ? [] : ['Set-Cookie', await sessions.begin(origin, ticket, id)];
  if (call.isOpen) previews.respond(call, 302, ['Location', origin + ticket.path, ...cookie]);
}

/** The one that the browser has already, if that still works. */
async function currentSession(call: Call, ticket: Claims, previews: Previews): Promise<Cookie | undefined> {
  const found = previews.sessions.find(visitOf(call).origin, call.head.headers);
  // The ticket has just been checked against the object, so a session of another generation has ended.
  if (!found || !isSameGeneration(found.terms, ticket.terms)) return undefined;
  return (await previews.revocations.isRevoked(found.caller, found.caller.issued)) ? undefined : found;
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
async function signOut(call: Call, previews: Previews): Promise<void> {
  const { method, headers } = call.head;
  const site = headers.get('sec-fetch-site');
  // The guards have refused any other origin's POST.
  const isConfirmed = method === 'POST' || site === 'same-origin' || site === 'none';
  const session = previews.sessions.find(visitOf(call).origin, headers);
  if (!isConfirmed || !session) return previews.showPage(call, 200, signOutPage());
  // Or this call would be ended with the session's others.
  call.caller = userCaller(session.identity);
  const cleared = previews.sessions.end();
  await previews.sessions.revoke(session).catch((error: unknown) => {
    // This browser is signed out in any case.
    const { code, step, message, details } = asRefusal(error);
    throw new Refusal(code, step, message, { ...details, headers: { 'Set-Cookie': cleared } });
  });
  if (call.isOpen) previews.showPage(call, 200, signedOutPage(), ['Set-Cookie', cleared]);
}
