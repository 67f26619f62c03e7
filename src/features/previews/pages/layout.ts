// What the gateway's pages on a preview's origin share. They load nothing.
import { createHash } from 'node:crypto';

const RETRY_SECONDS = 2;
/** Each try counts as activity, so a forgotten tab would otherwise keep a broken app awake. */
const RETRY_MINUTES = 5;
/** Tries that are further apart belong to different outages. */
const OUTAGE_GAP_MS = 120_000;

// A refresh of an address with a fragment only scrolls, so it takes a script.
const RETRY_SCRIPT = `
const key = 'sluice-retries';
const now = Date.now();
let since = now;
try {
  const [first, last] = JSON.parse(sessionStorage.getItem(key) ?? '[]');
  if (now - last < ${OUTAGE_GAP_MS}) since = first;
  sessionStorage.removeItem(key);
} catch {}
if (now - since < ${RETRY_MINUTES * 60_000}) {
  setTimeout(() => location.reload(), ${RETRY_SECONDS * 1000});
  sessionStorage.setItem(key, JSON.stringify([since, now]));
} else {
  document.querySelector('.turning')?.remove();
  document.getElementById('retry').textContent = 'This page has stopped trying. Reload it to try again.';
}
`;
const RETRY = `<p id="retry">This page tries again by itself, and shows the app as soon as it answers.</p>
<script>${RETRY_SCRIPT}</script>`;

const STYLE = `
:root { color-scheme: light dark; --page: #f4f6f8; --card: #fff; --line: #dde3e9; --text: #17212b;
  --quiet: #55626f; --accent: #0b6b8a; --tint: #e3f2f7; --on-accent: #fff }
@media (prefers-color-scheme: dark) {
  :root { --page: #0f1419; --card: #181f26; --line: #2b3640; --text: #e8edf2;
    --quiet: #9dabb8; --accent: #6cc5e3; --tint: #15303b; --on-accent: #0b1b22 }
}
* { box-sizing: border-box }
body { margin: 0; min-height: 100vh; padding: 1rem; display: flex; align-items: center; justify-content: center;
  background: var(--page); color: var(--text); font: 1rem/1.55 system-ui, sans-serif; overflow-wrap: anywhere }
main { width: 100%; max-width: 32rem; padding: clamp(1.5rem, 6vw, 2.5rem); background: var(--card);
  border: 1px solid var(--line); border-radius: 1rem }
svg { display: block; width: 3rem; height: 3rem; padding: .7rem; border-radius: .75rem; background: var(--tint);
  fill: none; stroke: var(--accent); stroke-width: 1.8; stroke-linecap: round; stroke-linejoin: round }
h1 { margin: 1.25rem 0 .5rem; font-size: 1.4rem; font-weight: 600; line-height: 1.25; letter-spacing: -.01em }
p { margin: .75rem 0 0; color: var(--quiet) }
strong { color: var(--text); font-weight: 600 }
pre, code { font-family: ui-monospace, Menlo, Consolas, monospace }
pre { margin: 1rem 0 0; padding: .75rem 1rem; border-radius: .5rem; background: var(--page);
  font-size: .85rem; white-space: pre-wrap }
form { margin-top: 1.5rem; display: flex; flex-wrap: wrap; align-items: center; gap: 1rem 1.5rem }
button { padding: .65rem 1.25rem; border: 0; border-radius: .5rem; background: var(--accent);
  color: var(--on-accent); font: inherit; font-weight: 600; cursor: pointer }
a { color: var(--accent); text-underline-offset: .2em }
:focus-visible { outline: 2px solid var(--accent); outline-offset: 3px }
footer { margin-top: 1.75rem; padding-top: 1rem; border-top: 1px solid var(--line); color: var(--quiet);
  font-size: .75rem }
footer code { display: inline-block; user-select: all }
.turning { transform-origin: center; animation: turn 1s linear infinite }
@keyframes turn { to { transform: rotate(1turn) } }
@media (prefers-reduced-motion: reduce) { .turning { animation: none } }
`;

const hashOf = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

/** The Content-Security-Policy of these pages. Who may frame them is for the gateway to add. */
export const PAGE_POLICY: string = [
  "default-src 'none'",
  `style-src ${hashOf(STYLE)}`,
  `script-src ${hashOf(RETRY_SCRIPT)}`,
  "form-action 'self'",
  "base-uri 'none'",
].join('; ');

const ICONS = {
  lock: '<rect x="5" y="11" width="14" height="10" rx="2"/><path d="M8 11V7a4 4 0 0 1 8 0v4M12 15v2"/>',
  barred: '<circle cx="12" cy="12" r="9"/><path d="M8 12h8"/>',
  spinner: '<circle cx="12" cy="12" r="9" opacity=".25"/><path class="turning" d="M12 3a9 9 0 0 1 9 9"/>',
  notice: '<circle cx="12" cy="12" r="9"/><path d="M12 7.5v5.5M12 16.4v.1"/>',
  door: '<path d="M10 4H5v16h5M10 12h10M16 8l4 4-4 4"/>',
  tick: '<circle cx="12" cy="12" r="9"/><path d="M8 12l3 3 5-6"/>',
  person: '<circle cx="12" cy="8" r="4"/><path d="M5 21a7 6 0 0 1 14 0"/>',
};

export interface Page {
  icon: keyof typeof ICONS;
  title: string;
  /** Markup, in which all text from elsewhere is already escaped. */
  body: string;
  retries?: boolean;
  requestId?: string;
}

export const escapeHtml = (text: string): string =>
  text.replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`);

// A page's address can hold a ticket. Of the referrer policies, only `origin` and `no-referrer` also hide it
// from the app's `navigation.entries()`.
export const render = ({ icon, title, body, retries, requestId }: Page): string => `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="origin">
<meta name="robots" content="noindex">
${retries ? `<noscript><meta http-equiv="refresh" content="${RETRY_SECONDS}"></noscript>` : ''}
<title>${title}</title>
<style>${STYLE}</style>
</head>
<body>
<main>
<svg viewBox="0 0 24 24" aria-hidden="true">${ICONS[icon]}</svg>
<h1>${title}</h1>
${body}
${retries ? RETRY : ''}
${requestId === undefined ? '' : `<footer>Request ID <code>${escapeHtml(requestId)}</code></footer>`}
</main>
</body>
</html>
`;
