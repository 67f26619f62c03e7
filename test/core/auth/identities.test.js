import { expect, test } from 'vitest';
import { userCaller } from '../../../dist/contract/caller.js';
import { Identities } from '../../../dist/core/auth/identities.js';
import { LookupLimiter } from '../../../dist/core/decision/lookup-limiter.js';

const token = (key) => ({ type: 'token', key, token: key });
const identityOf = (key) => ({ user: 'alice', uid: key, groups: [], extra: {} });

async function usersOf(keys, { isKcp, identify = async ({ key }) => identityOf(key) } = {}) {
  const users = new Identities({ identify }, isKcp);
  await Promise.all(keys.map((key) => users.nameOf(token(key))));
  for (const key of keys) users.noteAccepted(token(key));
  return users;
}

test('a token counts with its user’s calls through the aggregated API', async () => {
  const users = await usersOf(['a']);
  expect(users.limitKeyOf(token('a'))).toBe(users.limitKeyOf(userCaller(identityOf('b'))));
});

test.each([
  ['accounts of one name in two kcp workspaces', { isKcp: true }],
  ['tokens whose user cannot be found', { identify: () => Promise.reject(new Error('down')) }],
])('%s count apart', async (_name, options) => {
  const users = await usersOf(['a', 'b'], options);
  expect(users.limitKeyOf(token('a'))).not.toBe(users.limitKeyOf(token('b')));
});

test('a token that is no longer accepted does not count against its user', async () => {
  const users = await usersOf(['a']);
  const before = users.limitKeyOf(token('a'));
  users.noteRefused(token('a'));
  expect([before, users.limitKeyOf(token('a'))]).toEqual([expect.any(String), undefined]);
});

test('a user’s tokens have one share of lookups', async () => {
  const limiter = new LookupLimiter({ lookups: 4, badTokensPerSecond: 10 }, true, await usersOf(['a', 'b']));
  for (const key of ['a', 'b']) await limiter.run(token(key), async () => {});
  const order = [];
  const lookup = async () => {
    order.push('start');
    await new Promise(setImmediate);
    order.push('end');
  };
  await Promise.all(['a', 'b'].map((key) => limiter.run(token(key), lookup)));
  expect(order).toEqual(['start', 'end', 'start', 'end']);
});
