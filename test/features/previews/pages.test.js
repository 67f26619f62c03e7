import { createHash } from 'node:crypto';
import { expect, test } from 'vitest';
import { PAGE_POLICY } from '../../../dist/features/previews/pages/layout.js';
import { refusalPage } from '../../../dist/features/previews/pages/refusal-pages.js';
import { signedOutPage, switchUserPage } from '../../../dist/features/previews/pages/session-pages.js';

const MARKUP = `"'><script>&`;
const ESCAPED = '&#34;&#39;&#62;&#60;script&#62;&#38;';
const TROUBLES = 'signedOut foreign denied blocked waking down unreachable busy other'.split(' ');
const refusal = (trouble, more) =>
  refusalPage({ status: 400, trouble, message: 'why', requestId: 'r-1', ...more });
const retrying = (more) => TROUBLES.filter((trouble) => /"refresh"|<script/.test(refusal(trouble, more)));

test('the policy allows the style that the pages hold', () => {
  const [, style] = signedOutPage().match(/<style>(.*)<\/style>/s);
  expect(PAGE_POLICY).toContain(`'sha256-${createHash('sha256').update(style).digest('base64')}'`);
});

test('the 401 page is the same whatever the cause', () => {
  expect(refusal('signedOut', { message: 'no such object' })).toBe(refusal('signedOut'));
});

test('only a refusal that passes with time retries', () => {
  expect(retrying()).toEqual(['waking', 'down', 'unreachable', 'busy']);
});

test.each(['unsent', 'unknown'])('no page of an %s form retries', (form) => {
  expect(retrying({ form })).toEqual([]);
});

test.each(['denied', 'blocked', 'down', 'unreachable', 'other'])(
  'the message and request id of "%s" stay text',
  (trouble) => {
    expect(refusal(trouble, { message: MARKUP, requestId: MARKUP }).split(ESCAPED)).toHaveLength(3);
  },
);

test("users' names and the ticket stay text", () => {
  expect(
    switchUserPage({ currentUser: MARKUP, newUser: MARKUP, ticket: MARKUP }).split(ESCAPED),
  ).toHaveLength(4);
});
