import { escapeHtml, type Page, render } from './layout.js';
import { HOW_TO_GET_A_LINK } from './session-pages.js';

/** Why a request was refused, as far as that changes what a person can do about it. */
export type Trouble =
  'signedOut' | 'foreign' | 'denied' | 'blocked' | 'waking' | 'down' | 'unreachable' | 'busy' | 'other';

interface Refused {
  readonly status: number;
  readonly trouble: Trouble;
  readonly message: string;
  readonly requestId: string;
  /** The person came by a share link. */
  readonly isVisitor?: boolean;
  /** For a form: whether the app may have got it. */
  readonly form?: 'unsent' | 'unknown' | undefined;
  readonly mayRetry?: boolean;
  readonly logCommand?: string | undefined;
}

const quoted = (text: string): string => `<pre>${escapeHtml(text)}</pre>`;

/** What a refused navigation shows: what happened, what to do next, and the request's id. */
export function refusalPage(refused: Refused): string {
  const { form, trouble, mayRetry = true, requestId } = refused;
  const page = explain(refused);
  if (form && trouble !== 'foreign') return render({ ...aboutForm(form, page), requestId });
  if (!page.retries || mayRetry) return render({ ...page, requestId });
  return render({
    icon: 'notice',
    title: page.title,
    body: `${page.body}<p>Reload to try again.</p>`,
    requestId,
  });
}

/** It never retries: only the person knows whether sending a form twice would do harm. */
function aboutForm(form: 'unsent' | 'unknown', { title, body, retries }: Page): Page {
  const cause = `<p><strong>${title}.</strong></p>${body}`;
  if (form === 'unknown') {
    const advice = '<p>The app may have acted on it. Check that before you send it again.</p>';
    return { icon: 'notice', title: 'The form may have been sent', body: advice + cause };
  }
  const advice = retries ? '<p>To send it again, reload this page.</p>' : '';
  return { icon: 'notice', title: 'The form was not sent', body: advice + cause };
}

function explain({ status, trouble, message, isVisitor, form, logCommand }: Refused): Page {
  const cause = quoted(message);
  if (isVisitor && (trouble === 'denied' || trouble === 'blocked')) {
    const body = '<p>The link no longer works, or does not allow this. Ask whoever gave it to you.</p>';
    return { icon: 'barred', title: 'You do not have access', body };
  }
  switch (trouble) {
    case 'signedOut':
      // No cause is shown: a stranger must not learn whether anything is at this host.
      return {
        icon: 'lock',
        title: 'This preview is private',
        body: `<p>You are not signed in, or your link has expired.</p>${HOW_TO_GET_A_LINK}`,
      };
    case 'foreign':
      return {
        icon: 'barred',
        title: `A ${form ? 'form' : 'request'} from another site was refused`,
        body: `<p>Other sites may link to a preview, but may send it nothing else. The app got none of this.</p>
<p><a href="/">Open the app</a></p>`,
      };
    case 'denied':
      return {
        icon: 'barred',
        title: 'You do not have access',
        body: `<p>The request was refused for this reason:</p>${cause}
<p>Ask the app’s owner for access, then reload this page.</p>`,
      };
    case 'blocked':
      return {
        icon: 'barred',
        title: 'Access is blocked',
        body: `${cause}<p>Ask whoever runs this service.</p>`,
      };
    case 'waking':
      return waiting('The app is waking', '<p>It was suspended because no one was using it.</p>');
    case 'down': {
      const log = logCommand ? `<p>Its log shows which:</p>${quoted(logCommand)}` : '';
      const next = isVisitor
        ? '<p>If this lasts, tell whoever gave you the link.</p>'
        : `${log}<p>The last try ended like this:</p>${cause}`;
      return waiting('The app is not answering', `<p>It may be starting, or it may have crashed.</p>${next}`);
    }
    case 'unreachable':
      return waiting(
        'The app cannot be reached',
        isVisitor ? '' : `<p>The last try ended like this:</p>${cause}`,
      );
    case 'busy':
      return waiting(
        'Too busy just now',
        '<p>There are too many requests at the moment. Closing other tabs of this app may help.</p>',
      );
    case 'other':
      return {
        icon: 'notice',
        title: 'This page cannot be shown',
        body: `<p>The request ended with status ${status}:</p>${cause}
<p>Check the address and try again. If it keeps happening, give the request ID to whoever runs this service.</p>`,
      };
  }
}

function waiting(title: string, body: string): Page {
  return { icon: 'spinner', title, body, retries: true };
}
