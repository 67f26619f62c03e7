// The pages of signing in and out.
import { escapeHtml, render } from './layout.js';

export const HOW_TO_GET_A_LINK = `<p>Ask the app’s owner for a new link. If the app is yours, run this with its name:</p>
<pre>sluice open NAME</pre>`;

/** Asks before signing out, since another site can link to the address. */
export function signOutPage(): string {
  return render({
    icon: 'door',
    title: 'Sign out of this preview?',
    body: `<p>This ends your session in this browser. The app keeps running.</p>
<form method="post" action="/.sluice/sign-out"><button>Sign out</button><a href="/">Back to the app</a></form>`,
  });
}

export function signedOutPage(): string {
  return render({
    icon: 'tick',
    title: 'You are signed out',
    body: `<p>Your session in this browser has ended. You need a link to come back.</p>${HOW_TO_GET_A_LINK}`,
  });
}

/** For whatever else fetches a link that works only once. */
export function useBrowserPage(): string {
  return render({
    icon: 'door',
    title: 'Open this link in a browser',
    body: '<p>It signs in one browser, once. It has not been used yet.</p>',
  });
}

interface Switch {
  /** Each is undefined for a share link. */
  currentUser: string | undefined;
  newUser: string | undefined;
  ticket: string;
}

/** Asks before a link replaces a live session with someone else's. */
export function switchUserPage(page: Switch): string {
  const who = (user: string | undefined): string =>
    user === undefined ? 'someone’s guest' : `<strong>${escapeHtml(user)}</strong>`;
  return render({
    icon: 'person',
    title: 'Switch to another user?',
    body: `<p>You are signed in as ${who(page.currentUser)}.
This link would sign you in as ${who(page.newUser)}.</p>
<p>Switch only if you expected this link.</p>
<form method="get" action="/.sluice/open"><input type="hidden" name="ticket" value="${escapeHtml(page.ticket)}">
<button>Switch user</button><a href="/">Stay as I am</a></form>`,
  });
}
