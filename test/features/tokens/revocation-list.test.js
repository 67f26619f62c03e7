import fc from 'fast-check';
import { expect, test } from 'vitest';
import { RevocationList } from '../../../dist/features/tokens/revocations/revocation-list.js';

const NOW = 1_000_000;
const seeded = { seed: 1, numRuns: 10 };

/** Some come from a replica whose clock is ahead. */
const revocables = (link) =>
  fc
    .array(fc.record({ link, issuedAt: fc.integer({ min: 0, max: NOW + 5000 }) }), {
      minLength: 300,
      maxLength: 400,
    })
    .map((all) => all.map((each, index) => ({ ...each, id: `id-${index}`, expiresAt: NOW + 10_000 })));
const LINKS = {
  'no link': fc.constant(undefined),
  'a few links': fc.nat(6).map(String),
  'many links': fc.nat(100_000).map(String),
};
const listOf = (all) => all.reduce((list, each) => list.with(each, NOW), RevocationList.EMPTY);

test.each(Object.keys(LINKS))('with %s, a list stays within its bound and forgets nothing', (name) => {
  const property = fc.property(revocables(LINKS[name]), (all) => {
    const list = new RevocationList(JSON.parse(JSON.stringify(listOf(all))));
    return list.size <= 256 && all.every((each) => list.has(each));
  });
  fc.assert(property, seeded);
});

test('an entry is dropped once what it revokes has expired', () => {
  const list = listOf([{ id: 'a', issuedAt: 0, expiresAt: NOW + 1 }]);
  expect(Object.keys(list.with({ id: 'b', issuedAt: 0, expiresAt: NOW + 2 }, NOW + 1).toJSON())).toEqual([
    'b',
  ]);
});

test("in a full list, one link's visitors end their own sessions and not another link's", () => {
  const signOuts = (link, length) =>
    Array.from({ length }, (_, id) => ({ link, id, issuedAt: 0, expiresAt: NOW + 1 }));
  const list = listOf([...['b', 'c', 'd', 'e'].flatMap((link) => signOuts(link, 60)), ...signOuts('a', 17)]);
  expect(['a', 'b'].map((link) => list.has({ link, id: 'open', issuedAt: 0 }))).toEqual([true, false]);
});
