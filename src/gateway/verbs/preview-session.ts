import { isSameGeneration, notSignedIn } from '../../contract/preview.js';
import type { Previews } from '../../preview/previews.js';
import type { Grant } from '../../preview/sessions.js';
import { signedOutPage, signOutPage, switchUserPage } from '../../protocol/preview-pages.js';
import type { Call } from '../call.js';
import type { Handler } from './handler.js';

function classify(call: Call): void {
  call.type = 'preview';
}

/** Exchanges a ticket for a cookie, and takes the ticket out of the address bar. */
export function signInHandler(previews: Previews): Handler<'previewSignIn'> {
  return {
    classify,
    serve(call) {
      const { origin } = call.previewVisit;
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
    },
  };
}

/** A share link's maker is never named to its visitors. */
function shownUser({ identity, terms }: Grant): string | undefined {
  return terms.isShared ? undefined : identity.user;
}

/** Whether it is a share link over its maker's own session, or over that of a link of theirs that lasts longer. */
function addsNothing(ticket: Grant, session: Grant): boolean {
  const who = ({ identity: { user, uid, groups } }: Grant): string => JSON.stringify([user, uid, groups]);
  if (!ticket.terms.isShared || who(ticket) !== who(session)) return false;
  return !session.terms.isShared || session.terms.expiresAt >= ticket.terms.expiresAt;
}

/** Another origin can lead a person here, but only the person can sign out. */
export function signOutHandler(previews: Previews): Handler<'previewSignOut'> {
  return {
    classify,
    serve(call) {
      const { method, headers } = call.head;
      const site = headers.get('sec-fetch-site');
      // The guards have refused any other origin's POST.
      const isMeant = method === 'POST' || site === 'same-origin' || site === 'none';
      if (isMeant) previews.showPage(call, 200, signedOutPage(), ['Set-Cookie', previews.sessions.end()]);
      else previews.showPage(call, 200, signOutPage());
    },
  };
}
