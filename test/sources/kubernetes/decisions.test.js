import { expect, test } from 'vitest';
import { Decisions } from '../../../dist/sources/kubernetes/watch/decisions.js';
import { until } from '../../support/processes.js';

const CACHE_MS = 2000;
const refOf = (namespace, name) => ({ namespace, name, key: `${namespace}/${name}` });
const REFS = [refOf('a', 'one'), refOf('a', 'two'), refOf('b', 'one'), refOf(undefined, 'one')];

/** `shares` has the objects whose streams were rechecked at each step. */
function keeping(refs) {
  const decisions = new Decisions(CACHE_MS, 60_000);
  const kept = new Map(refs.map((ref) => [ref, decisions.keep(ref, performance.now())]));
  const shares = [];
  decisions.listener = (isAffected) =>
    shares.push(refs.filter(isAffected).map((ref) => ({ ref, wasDropped: !kept.get(ref).isCurrent })));
  const dropped = () => refs.filter((ref) => !kept.get(ref).isCurrent).map(({ key }) => key);
  return { decisions, shares, dropped };
}

test.concurrent.each([
  ['the cluster', undefined, 'all', ['a/one', 'a/two', 'b/one', 'undefined/one']],
  ['a name', undefined, ['one'], ['a/one', 'b/one', 'undefined/one']],
  ['a namespace', 'a', 'all', ['a/one', 'a/two']],
  ['a name in a namespace', 'a', ['two'], ['a/two']],
])('a change about %s drops only those decisions', async (_name, namespace, reach, expected) => {
  const { decisions, shares, dropped } = keeping(REFS);
  decisions.noteChange(namespace, reach, performance.now());
  await until(() => shares.length > 0);
  expect(dropped()).toEqual(expected);
});

test('an answer that follows a change closely is not kept', () => {
  const { decisions } = keeping([]);
  decisions.noteChange('a', 'all', performance.now());
  expect(decisions.keep(REFS[0], performance.now())).toBeUndefined();
});

test('an answer is kept once cacheSeconds have passed since the change', () => {
  const { decisions } = keeping([]);
  decisions.noteChange('a', 'all', performance.now());
  expect(decisions.keep(REFS[0], performance.now() + CACHE_MS + 1).isCurrent).toBe(true);
});

test("many changes in one namespace do not widen another's", () => {
  const { decisions } = keeping([]);
  for (let index = 0; index < 10_001; index++) decisions.noteChange('b', [`app-${index}`], performance.now());
  decisions.noteChange('a', ['two'], performance.now());
  expect(decisions.keep(REFS[0], performance.now())?.isCurrent).toBe(true);
});

const MANY = Array.from({ length: 300 }, (_, index) => refOf('a', `app-${index}`));

test.concurrent('many decisions are dropped in shares, each just before its streams are rechecked', async () => {
  const { decisions, shares, dropped } = keeping(MANY);
  decisions.noteChange('a', 'all', performance.now() + 60_000);
  await until(() => dropped().length === MANY.length);
  expect(shares.map((share) => share.filter(({ wasDropped }) => wasDropped).length)).toEqual([100, 100, 100]);
});

test.concurrent('a change that is seen late drops them all at once', async () => {
  const { decisions, shares } = keeping(MANY);
  decisions.noteChange('a', 'all', performance.now() - CACHE_MS);
  await until(() => shares.length > 0);
  expect(shares[0].length).toBe(MANY.length);
});
