import fc from 'fast-check';
import { expect, test } from 'vitest';
import { idleOfAnnotation, suspendAt } from '../../../dist/features/idle/policy.js';

const parse = (settings) => idleOfAnnotation(JSON.stringify({ afterSeconds: 60, ...settings }));

test('each leaf of suspend is a field, and a key with dots is one step', () => {
  const suspend = { spec: { replicas: 0, on: false }, metadata: { labels: { 'example.com/tier': 'cold' } } };
  expect(parse({ suspend }).idle.fields).toEqual([
    { path: ['spec', 'replicas'], value: 0 },
    { path: ['spec', 'on'], value: false },
    { path: ['metadata', 'labels', 'example.com/tier'], value: 'cold' },
  ]);
});

test('by default nothing is suspended, and a call waits two minutes', () => {
  expect(parse({})).toEqual({ idle: { afterMs: 60_000, wakeMs: 120_000, fields: [] } });
});

test.each([
  [{ afterSeconds: 1 }, /afterSeconds/],
  [{ afterSeconds: '60' }, /afterSeconds/],
  [{ wakeSeconds: 0 }, /wakeSeconds/],
  [{ after: 60 }, /"after"/],
  [{ suspend: {} }, /must set a field/],
  [{ suspend: { spec: {} } }, /suspend.spec: must be a string/],
  [{ suspend: { spec: { replicas: null } } }, /suspend.spec.replicas: must be a string/],
  [{ suspend: { spec: { containers: [] } } }, /suspend.spec.containers: must be a string/],
  [{ suspend: { status: { ready: false } } }, /cannot be patched/],
  [{ suspend: { kind: 'Pod' } }, /cannot be patched/],
  [{ suspend: { metadata: { name: 'other' } } }, /cannot be patched/],
  [{ suspend: { metadata: { labels: 'none' } } }, /cannot be patched/],
  [{ suspend: { metadata: { labels: { 'sluice.dev/enabled': 'false' } } } }, /cannot be patched/],
  [{ suspend: JSON.parse('{"spec":{"__proto__":{"a":1}}}') }, /cannot be patched/],
  [{ suspend: { metadata: { labels: { asleep: true } } } }, /labels.asleep: must be a string/],
])('%j is refused', (settings, message) => {
  expect(parse(settings)).toEqual({ idleProblem: expect.stringMatching(message) });
});

test.each(['afterSeconds: 60', '60', '[]', 'null'])('the annotation %s is not a JSON object', (text) => {
  expect(idleOfAnnotation(text)).toEqual({ idleProblem: 'sluice.dev/idle is not a JSON object' });
});

test('any JSON as suspend gives a problem, or fields that are all scalars', () => {
  const property = fc.property(fc.jsonValue(), (spec) => {
    const { idle, idleProblem } = parse({ suspend: { spec } });
    if (!idle) return idleProblem.startsWith('sluice.dev/idle is malformed: suspend.spec');
    return idle.fields.length > 0 && idle.fields.every(({ value }) => typeof value !== 'object');
  });
  fc.assert(property, { seed: 20_261_227, numRuns: 300 });
});

test.each([
  [2, 2.5],
  [1200, 1500],
  [86_400, 86_700],
])('with afterSeconds %d, an object is due %d s after its marker', (afterSeconds, seconds) => {
  expect(suspendAt(parse({ afterSeconds }).idle, 1000)).toBe(1000 + seconds * 1000);
});
