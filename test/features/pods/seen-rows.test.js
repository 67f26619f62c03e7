import fc from 'fast-check';
import { expect, test } from 'vitest';
import { rowOf } from '../../../dist/features/pods/view/row.js';
import { SeenRows } from '../../../dist/features/pods/view/seen-rows.js';

const seeded = { seed: 20_261_231, numRuns: 2000 };

const row = (age, state) =>
  rowOf({ metadata: { name: `pod-${age}`, uid: `${age}`, creationTimestamp: `2026-01-01T00:00:0${age}Z` } }, [
    state,
  ]);
const rows = fc
  .uniqueArray(fc.tuple(fc.nat(5), fc.constantFrom('Pending', 'Running')), { selector: ([age]) => age })
  .map((pairs) => pairs.map((pair) => row(...pair)));
const stateOf = (list) => new Map(list.map(({ key, cells }) => [key, cells[0]]));

function apply(state, events) {
  for (const { type, row } of events) {
    expect(state.has(row.key)).toBe(type !== 'ADDED');
    if (type === 'DELETED') state.delete(row.key);
    else state.set(row.key, row.cells[0]);
  }
  return state;
}

test('its events bring a watcher from any rows to any others, and to their version', () => {
  const property = fc.property(rows, rows, (before, after) => {
    const seen = new SeenRows(before);
    expect(apply(stateOf(before), seen.follow(after))).toEqual(stateOf(after));
    expect(seen.resourceVersion).toBe(new SeenRows(after).resourceVersion);
  });
  fc.assert(property, seeded);
});

test('a watcher who resumes after any event, on any replica, misses nothing or gets a 410', () => {
  let resumed = 0;
  const property = fc.property(rows, rows, rows, fc.nat(6), (first, second, third, count) => {
    const had = [...new SeenRows(first).follow(second)].slice(0, count);
    const version = had.at(-1)?.resourceVersion ?? new SeenRows(first).resourceVersion;
    let seen;
    try {
      seen = SeenRows.at(version, third);
    } catch (error) {
      return error.code === 410;
    }
    resumed++;
    expect(apply(apply(stateOf(first), had), seen.follow(third))).toEqual(stateOf(third));
    return true;
  });
  fc.assert(property, seeded);
  expect(resumed).toBeGreaterThan(200);
});

test('a watch from the present version begins with no event', () => {
  const now = [row(1, 'Running'), row(2, 'Pending')];
  expect([...SeenRows.at(new SeenRows(now).resourceVersion, now).follow(now)]).toEqual([]);
});

test('a Pod that was made between a list and its watch is added', () => {
  const [old, fresh] = [row(1, 'Running'), row(2, 'Pending')];
  const events = SeenRows.at(new SeenRows([old]).resourceVersion, [old, fresh]).follow([old, fresh]);
  expect([...events]).toMatchObject([{ type: 'ADDED', row: fresh }]);
});
