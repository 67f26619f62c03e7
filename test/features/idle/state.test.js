import { expect, test } from 'vitest';
import { idlePolicyOf } from '../../../dist/features/idle/policy.js';
import { credibleMarker, hasSettled, idleStatusOf, wakeDeadline } from '../../../dist/features/idle/state.js';

const NOW = Date.parse('2026-12-01T12:00:00Z');
const REPLACED = { suspended: '{"replaced":{"spec":{"replicas":3}}}' };
const inSeconds = (seconds) => new Date(NOW + seconds * 1000).toISOString();

function statusOf(spec, own = {}, { metadata, ...settings } = {}) {
  const annotations = Object.fromEntries(Object.entries(own).map(([key, it]) => [`sluice.dev/${key}`, it]));
  const idle = { afterSeconds: 1800, wakeSeconds: 120, suspend: { spec: { replicas: 0 } }, ...settings };
  return idleStatusOf({ metadata: { annotations, ...metadata }, spec }, idlePolicyOf(idle));
}

test.each([
  ['running', 'none', 3, {}],
  ['scaled to zero by its owner', 'none', 0, {}],
  ['scaled to zero by Sluice', 'suspended', 0, REPLACED],
  ['at zero with a malformed annotation', 'suspended', 0, { suspended: '' }],
  ['scaled up by someone else', 'overridden', 1, REPLACED],
  ['suspended by other fields', 'none', 0, REPLACED, { suspend: { spec: { paused: true } } }],
  ['at zero where idle has no suspend', 'none', 0, REPLACED, { suspend: undefined }],
  [
    'suspended before suspend grew',
    'suspended',
    0,
    REPLACED,
    { suspend: { spec: { replicas: 0, on: false } } },
  ],
])('the suspension of an object that is %s is "%s"', (_name, suspension, replicas, own, settings) => {
  expect(statusOf({ replicas }, own, settings).suspension).toBe(suspension);
});

test.each([
  [/no "suspend"/, { replicas: 3 }, {}, { suspend: undefined }],
  [/keep-awake/, { replicas: 3 }, { 'keep-awake': 'True' }],
  [/being deleted/, { replicas: 3 }, {}, { metadata: { deletionTimestamp: inSeconds(0) } }],
  [/lacks the label a=b/, { replicas: 3 }, {}, { selector: { a: 'b' }, metadata: { labels: { a: 'c' } } }],
  [/whenScaled is Delete/, { replicas: 3, persistentVolumeClaimRetentionPolicy: { whenScaled: 'Delete' } }],
  [/an earlier "suspend"/, { replicas: 0 }, REPLACED, { suspend: { spec: { paused: true } } }],
  [/already matches/, { replicas: 0 }],
  [/spec.replicas is not a number/, { replicas: '3' }],
  [/spec.replicas is not a number/, []],
])('an object is exempt with %s for the spec %j', (reason, spec, own, settings) => {
  expect(statusOf(spec, own, settings).exemption).toMatch(reason);
});

test.each([
  ['keep-awake that is false', { replicas: 3 }, { 'keep-awake': 'false' }],
  ['an absent field', undefined, {}],
])('%s exempts nothing', (_name, spec, own) => {
  expect(statusOf(spec, own).exemption).toBeUndefined();
});

test.each([
  ['in the past counts', inSeconds(-5), 1800, NOW - 5000],
  ['a minute ahead counts', inSeconds(60), 1800, NOW + 60_000],
  ['further ahead is ignored', inSeconds(61), 1800, undefined],
  ['more than a write interval ahead is ignored', inSeconds(3), 8, undefined],
  ['that is no time is ignored', 'yesterday', 1800, undefined],
])('a marker %s', (_name, marker, afterSeconds, time) => {
  expect(credibleMarker(statusOf({}, { 'last-activity': marker }, { afterSeconds }), NOW)).toBe(time);
});

test.each([
  ['20 s ago has 100 s left', -20, NOW + 100_000],
  ['wakeSeconds ago is over', -120, undefined],
  ['by a clock that is ahead lasts no more than wakeSeconds', 30, NOW + 120_000],
  ['far in the future is ignored', 3600, undefined],
])('a wake %s', (_name, seconds, deadline) => {
  expect(wakeDeadline(statusOf({}, { woken: inSeconds(seconds) }), NOW)).toBe(deadline);
});

test.each([
  [0.1, 2, false],
  [1, 2, true],
  [1, undefined, true],
  [1, 1, false],
  [5, 1, true],
])(
  '%d s after a wake of generation 2, with %s observed, having settled is %s',
  (age, observedGeneration, is) => {
    const object = { metadata: { generation: 2 }, status: { observedGeneration } };
    expect(hasSettled(object, statusOf({}, { woken: inSeconds(-age) }), NOW)).toBe(is);
  },
);
