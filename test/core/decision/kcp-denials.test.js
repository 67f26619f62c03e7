import { expect, test, vi } from 'vitest';
import { bearerCaller } from '../../../dist/contract/caller.js';
import { objectRefOf } from '../../../dist/contract/object-ref.js';
import { Identities } from '../../../dist/core/auth/identities.js';
import { LookupLimiter } from '../../../dist/core/decision/lookup-limiter.js';
import { finishConfig } from '../../../dist/gateway/config.js';
import { KubernetesAuthorizer } from '../../../dist/sources/kubernetes/authorizer.js';

const instances = finishConfig({}).catalog.kinds.get('instances');
const DENIED = { status: 403, body: { message: 'access denied' } };
const named = (username) => ({ status: 201, body: { status: { userInfo: { username } } } });

/** A kcp where the token "good" may use the workspace "home", and get the Instance "mine" there. */
function kcp(reviewOfOthers = DENIED) {
  const asCaller = vi.fn(async (token, { path, workspace }) => {
    const isHome = token === 'good' && workspace === 'home';
    if (path.endsWith('selfsubjectreviews')) return isHome ? named('good') : reviewOfOthers;
    return isHome && path.endsWith('/mine') ? { status: 200, body: {} } : DENIED;
  });
  const authorizer = new KubernetesAuthorizer({ asCaller }, true, 0);
  const identities = new Identities();
  const limiter = new LookupLimiter({ lookups: 8, badTokensPerSecond: 1 }, true, identities);
  const callerOf = (token) => bearerCaller(`Bearer ${token}`);
  const get = (token, workspace = 'home', name = 'mine') => {
    const read = () => authorizer.readAs(callerOf(token), objectRefOf(instances, workspace, undefined, name));
    return limiter.run(callerOf(token), read, workspace).then(
      () => 200,
      ({ code }) => code,
    );
  };
  return { get, asCaller, isKnown: (token) => identities.isAccepted(callerOf(token)) };
}

test.each([
  ['denies', DENIED],
  ['takes for anonymous', named('system:anonymous')],
])('tokens that kcp %s use up the budget for bad tokens', async (_name, review) => {
  const { get, isKnown } = kcp(review);
  const codes = [];
  for (let index = 0; index < 20; index++) codes.push(await get(`bad-${index}`));
  expect([codes[0], codes.at(-1), isKnown('bad-0')]).toEqual([403, 429, false]);
});

test('one bad token, repeated, is asked about once', async () => {
  const { get, asCaller } = kcp();
  for (let index = 0; index < 20; index++) expect(await get('bad')).toBe(403);
  expect(asCaller).toHaveBeenCalledTimes(2);
});

test('a good token that is denied one Instance is known', async () => {
  const { get, isKnown } = kcp();
  expect([await get('good', 'home', 'theirs'), isKnown('good')]).toEqual([403, true]);
});

test('a good token that is denied one workspace still works in its own', async () => {
  const { get } = kcp();
  expect([await get('good', 'other'), await get('good')]).toEqual([403, 200]);
});
