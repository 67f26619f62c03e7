import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isRecord } from '../../../dist/contract/dot-path.js';
import {
  markerPatch,
  releasePatch,
  suspendPatch,
  trimForSuspension,
  wakePatch,
} from '../../../dist/features/idle/patches.js';
import { idlePolicyOf } from '../../../dist/features/idle/policy.js';
import { idleStatusOf, LAST_ACTIVITY, SUSPENDED, WOKEN } from '../../../dist/features/idle/state.js';

const seeded = { seed: 20_261_227, numRuns: 500 };
const NOW = new Date('2026-12-01T12:00:00Z');
const TIME = NOW.toISOString();

const policyOf = (suspend) => idlePolicyOf({ afterSeconds: 60, wakeSeconds: 120, suspend });
const TO_ZERO = policyOf({ spec: { replicas: 0 } });
const SEVERAL = policyOf({
  spec: { replicas: 0, values: { mode: 'off', paused: true } },
  metadata: { annotations: { 'example.com/tier': 'cold' } },
});

const objectOf = (spec, annotations = {}) => ({ metadata: { resourceVersion: '7', annotations }, spec });
const suspendedWith = (text) => objectOf({ replicas: 0 }, { [SUSPENDED]: text });
const resumed = { [SUSPENDED]: null, [LAST_ACTIVITY]: TIME };

/** As an API server applies a merge patch. */
function merge(target, patch) {
  if (!isRecord(patch)) return patch;
  const merged = { ...(isRecord(target) && target) };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete merged[key];
    else merged[key] = merge(merged[key], value);
  }
  return merged;
}

/** By path. An empty map has none, and a merge patch can leave one behind. */
function leavesOf(value, path = '') {
  if (!isRecord(value)) return { [path]: value };
  return Object.assign({}, ...Object.entries(value).map(([key, it]) => leavesOf(it, `${path} ${key}`)));
}

const OWN = leavesOf(objectOf({}, { ...resumed, [WOKEN]: TIME }));
const sometimes = (shape) => fc.record(shape, { requiredKeys: [], noNullPrototype: true });
const mostly = (usual) => fc.oneof({ weight: 5, arbitrary: usual }, { weight: 1, arbitrary: fc.jsonValue() });

const anyShape = sometimes({
  spec: mostly(
    sometimes({
      replicas: mostly(fc.nat(5)),
      values: mostly(sometimes({ mode: mostly(fc.string()), paused: mostly(fc.boolean()) })),
      template: fc.jsonValue(),
    }),
  ),
  metadata: sometimes({ annotations: sometimes({ 'example.com/tier': fc.string(), note: fc.string() }) }),
});
const suspendable = anyShape
  .map((shape) => merge(shape, { metadata: { resourceVersion: '7' } }))
  .filter((object) => !idleStatusOf(object, SEVERAL).exemption);

test('a marker is for one UID, and for any version', () => {
  expect(markerPatch('u', NOW)).toEqual({ metadata: { uid: 'u', annotations: { [LAST_ACTIVITY]: TIME } } });
});

test.each([
  ['a value', { replicas: 3 }, 3],
  ['an absent field as null', {}, null],
])('a suspension is for one version, and keeps %s', (_name, spec, replicas) => {
  expect(suspendPatch(objectOf(spec), TO_ZERO, NOW)).toEqual(
    suspendedWith(JSON.stringify({ at: TIME, replaced: { spec: { replicas } } })),
  );
});

test('an object with no version gets no patch', () => {
  expect(() => suspendPatch({ spec: { replicas: 3 } }, TO_ZERO, NOW)).toThrow(/no resourceVersion/);
});

test('a release changes no suspended field', () => {
  expect(releasePatch(suspendedWith('{}'), NOW)).toEqual(objectOf(undefined, resumed));
});

test('a trimmed object is suspended as the whole one is', () => {
  const property = fc.property(suspendable, (object) => {
    const trimmed = trimForSuspension(object, SEVERAL);
    expect(suspendPatch(trimmed, SEVERAL, NOW)).toEqual(suspendPatch(object, SEVERAL, NOW));
  });
  fc.assert(property, seeded);
});

test('suspending and then waking gives the object back', () => {
  const property = fc.property(suspendable, (object) => {
    const suspended = merge(object, suspendPatch(object, SEVERAL, NOW));
    expect(idleStatusOf(suspended, SEVERAL).suspension).toBe('suspended');
    const woken = merge(suspended, wakePatch(suspended, SEVERAL, NOW));
    const times = { metadata: { annotations: { [LAST_ACTIVITY]: TIME, [WOKEN]: TIME } } };
    // A null in an object means the same as an absent field.
    expect(leavesOf(merge({}, woken))).toEqual(leavesOf(merge(merge({}, object), times)));
  });
  fc.assert(property, seeded);
});

test('whatever the annotation holds, a wake writes only the named fields and Sluice’s annotations, or is a 409', () => {
  const types = Object.fromEntries(
    SEVERAL.fields.map(({ path, value }) => [` ${path.join(' ')}`, typeof value]),
  );
  const annotation = mostly(anyShape.map((replaced) => ({ replaced }))).map((it) => JSON.stringify(it));
  const outcomes = new Set();
  const property = fc.property(fc.oneof(annotation, annotation, fc.string()), (text) => {
    let leaves;
    try {
      leaves = leavesOf(wakePatch(suspendedWith(text), SEVERAL, NOW));
    } catch (error) {
      outcomes.add(error.code);
      return;
    }
    outcomes.add('patched');
    expect(leaves).toMatchObject(OWN);
    for (const [path, value] of Object.entries(leaves).filter(([it]) => !(it in OWN))) {
      expect(Object.keys(types)).toContain(path);
      if (value !== null) expect(typeof value).toBe(types[path]);
    }
  });
  fc.assert(property, seeded);
  expect(outcomes).toEqual(new Set(['patched', 409]));
});

test.each([
  ['no JSON', 'three'],
  ['no replaced', '{}'],
  ['only other fields', '{"replaced":{"spec":{"paused":true}}}'],
  ['a null above the field', '{"replaced":{"spec":null}}'],
  ['a string for a number', '{"replaced":{"spec":{"replicas":"3"}}}'],
  ['a map for a number', '{"replaced":{"spec":{"replicas":{"$patch":"delete"}}}}'],
  ['the field under __proto__', '{"replaced":{"spec":{"__proto__":{"replicas":3}}}}'],
  ['a number that JSON would write as null', '{"replaced":{"spec":{"replicas":1e999}}}'],
])('an annotation with %s is a 409 that names the field', (_name, text) => {
  expect(() => wakePatch(suspendedWith(text), TO_ZERO, NOW)).toThrow(
    expect.objectContaining({
      code: 409,
      message: expect.stringContaining('spec.replicas must be a number'),
    }),
  );
});

test('a list does not stand for a map whose key is a number', () => {
  const object = suspendedWith('{"replaced":{"spec":[3]}}');
  expect(() => wakePatch(object, policyOf({ spec: { 0: 0 } }), NOW)).toThrow(/must be a number/);
});

test('a field that was added to suspend after the suspension is left alone', () => {
  const object = suspendedWith('{"replaced":{"spec":{"replicas":3}}}');
  expect(wakePatch(object, SEVERAL, NOW).spec).toEqual({ replicas: 3 });
});
