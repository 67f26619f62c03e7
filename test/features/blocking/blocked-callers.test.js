import { setImmediate as turn } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import { Outage, Refusal } from '../../../dist/contract/refusal.js';
import { Identities } from '../../../dist/core/auth/identities.js';
import { LookupLimiter } from '../../../dist/core/decision/lookup-limiter.js';
import { BlockedCallers } from '../../../dist/features/blocking/blocked-callers.js';
import { Memberships } from '../../../dist/features/blocking/memberships.js';

const callerOf = (key) => ({ type: 'token', key, token: key });
const caller = callerOf('alice');
const listOf = (users, groups = []) => ({ users: new Set(users), groups: new Set(groups) });
const rejectWith = (error) => () => Promise.reject(error);

function setUp(list, ttlMs = 60_000) {
  const identify = vi.fn(async () => ({ user: 'alice', groups: ['staff'] }));
  const authorizer = { identify };
  const identities = new Identities(authorizer);
  const limiter = new LookupLimiter({ lookups: 4, badTokensPerSecond: 1 }, true, identities);
  const memberships = new Memberships(authorizer, limiter, ttlMs, false);
  const callers = new BlockedCallers({ value: list }, memberships, identities, 0);
  const stream = { caller, hasNoDeadline: true, fail: vi.fn() };
  const sweep = async (work = stream) => {
    callers.sweep([work]);
    await turn();
    return work.fail.mock.lastCall?.[0].message;
  };
  return { callers, identify, identities, sweep };
}

test('with an empty list, no token is looked up', () => {
  const { callers, identify } = setUp(listOf([]));
  expect([callers.admit(caller), identify.mock.calls]).toEqual([undefined, []]);
});

test('only a token’s first call waits', async () => {
  const { callers } = setUp(listOf(['bob']));
  await expect(callers.admit(caller)).resolves.toBeUndefined();
  expect(callers.admit(caller)).toBeUndefined();
});

test.each([
  ['is down', new Outage('authorize', 'down')],
  ['does not serve the review', new Refusal(404, 'authorize', 'no such resource')],
])('a call is refused if the API server %s', async (_name, error) => {
  const { callers, identify } = setUp(listOf(['bob']));
  identify.mockImplementation(rejectWith(error));
  await expect(callers.admit(caller)).rejects.toMatchObject({ code: 503 });
});

test('bad tokens are looked up only within their budget', async () => {
  const { callers, identify } = setUp(listOf(['bob']));
  identify.mockImplementation(rejectWith(new Refusal(401, 'authorize', 'bad')));
  const codes = [];
  for (const key of 'abcd') codes.push(await callers.admit(callerOf(key)).catch(({ code }) => code));
  expect(codes).toEqual([401, 401, 429, 429]);
});

test('a sweep does not look up a token that is not accepted yet', async () => {
  const { sweep, identify } = setUp(listOf([], ['staff']));
  await sweep({ caller, fail: vi.fn() });
  expect(identify).not.toHaveBeenCalled();
});

test('a token that joins a blocked group is refused once its groups have expired', async () => {
  const { callers, identify } = setUp(listOf([], ['guests']), 0);
  await callers.admit(caller);
  identify.mockResolvedValue({ user: 'alice', groups: ['guests'] });
  await expect(callers.admit(caller)).rejects.toThrow('the group "guests" is blocked');
});

test('a stream ends when its caller joins a blocked group', async () => {
  const { sweep, identify } = setUp(listOf([], ['guests']));
  expect(await sweep()).toBeUndefined();
  identify.mockResolvedValue({ user: 'alice', groups: ['guests'] });
  expect(await sweep()).toBe('the group "guests" is blocked');
});

test.each([
  ['ends a blocked user’s stream', ['alice'], 'the user "alice" is blocked'],
  ['leaves another’s stream open', ['bob'], undefined],
])('while the API server is down, a sweep %s', async (_name, users, message) => {
  const { sweep, identify, identities } = setUp(listOf(users, ['guests']));
  await identities.nameOf(caller);
  identify.mockImplementation(rejectWith(new Outage('authorize', 'down')));
  expect(await sweep()).toBe(message);
});
