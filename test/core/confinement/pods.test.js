import fc from 'fast-check';
import { expect, test } from 'vitest';
import { objectRefOf } from '../../../dist/contract/object-ref.js';
import { portEndpoint } from '../../../dist/core/confinement/endpoints.js';
import { confinePods, podScopeOf } from '../../../dist/core/confinement/pods.js';
import { contractOfTemplate } from '../../../dist/features/faros/template.js';
import { controlledOf, podOf } from '../../../dist/features/pods/pod.js';
import { finishConfig } from '../../../dist/gateway/config.js';

const seeded = { seed: 20_261_231, numRuns: 3000 };
const HOME = 'team-a';
const UIDS = ['shop', 'billing', 'a', 'b', 'c'];

const manifest = (uid) =>
  fc.record({
    metadata: fc.record({
      uid,
      name: fc.constant('shop-1'),
      namespace: fc.constantFrom(HOME, HOME, HOME, 'victim'),
      labels: fc.constantFrom({ app: 'shop' }, { app: 'billing' }, { app: 'shop', more: 'x' }, {}),
      // As the API server allows: at most one controller, among owners of any name.
      ownerReferences: fc
        .tuple(fc.uniqueArray(fc.constantFrom(...UIDS), { maxLength: 3 }), fc.nat(3))
        .map(([uids, chosen]) =>
          uids.map((uid, index) => ({ uid, name: 'shop', controller: index === chosen % 3 })),
        ),
    }),
  });
const owners = fc.tuple(...['a', 'b', 'c'].map((uid) => manifest(fc.constant(uid))));
const pod = manifest(fc.constant('pod'));

test('a Pod belongs to an object exactly if controllers in the runtime namespace lead to its UID', () => {
  const outcomes = { true: 0, false: 0 };
  const property = fc.property(pod, owners, (pod, owners) => {
    // From the object down, where confinement goes from the Pod up.
    const below = new Set(['shop']);
    for (const _ of UIDS)
      for (const { metadata } of [...owners, pod])
        if (
          metadata.namespace === HOME &&
          metadata.ownerReferences.some((it) => it.controller && below.has(it.uid))
        )
          below.add(metadata.uid);
    const found = confinePods({ namespace: HOME, ownerUid: 'shop' }, [podOf(pod)], owners.map(controlledOf));
    outcomes[below.has('pod')]++;
    expect(found.length).toBe(Number(below.has('pod')));
  });
  fc.assert(property, seeded);
  expect(Math.min(outcomes.true, outcomes.false)).toBeGreaterThan(200);
});

test('with labels, a Pod belongs exactly if it is in the runtime namespace and carries them', () => {
  const property = fc.property(pod, (pod) => {
    const { namespace, labels } = pod.metadata;
    const found = confinePods({ namespace: HOME, labels: { app: 'shop' } }, [podOf(pod)], []);
    expect(found.length).toBe(Number(namespace === HOME && labels.app === 'shop'));
  });
  fc.assert(property, seeded);
});

function scopeOf(name, pods, runtimeNamespace = 'shared') {
  const kind = finishConfig({ runtimeNamespace }).catalog.kinds.get('instances');
  const template = { metadata: { annotations: { 'sluice.dev/pods': JSON.stringify(pods) } }, spec: {} };
  return podScopeOf(objectRefOf(kind, 'default', undefined, name), {}, contractOfTemplate('app', template));
}

test("a Template's labels must tell Instances apart where they share a namespace", () => {
  expect(() => scopeOf('shop', { verbs: ['log'], labels: { tier: 'web' } })).toThrow('must hold {name}');
});

test('they need not where each has a namespace of its own', () => {
  const scope = scopeOf('shop', { verbs: ['log'], labels: {} }, 'sluice-{name}');
  expect(scope).toEqual({ namespace: 'sluice-shop', labels: {} });
});

test('a name that is too long for a label picks no Pod', () => {
  expect(() => scopeOf('s'.repeat(64), { verbs: ['log'], labels: { app: '{name}' } })).toThrow(
    'no label can have',
  );
});

test('an object with no UID owns no Pod', () => {
  expect(() => scopeOf('shop', { verbs: ['log'] })).toThrow('has no UID');
});

test.each([
  ['is running', {}, {}, {}, '10.0.0.5'],
  ["is on the host's network", {}, { hostNetwork: true }, {}, undefined],
  ['has finished', {}, {}, { phase: 'Succeeded' }, undefined],
  [
    'has shut down, and is kept by a finalizer',
    { deletionTimestamp: '2026-01-01T00:00:00Z' },
    {},
    {},
    undefined,
  ],
  ['has a name for an address', {}, {}, { podIP: 'elsewhere.example' }, undefined],
])('the address that is dialled for a Pod that %s', (_what, metadata, spec, status, host) => {
  const pod = podOf({ metadata, spec, status: { phase: 'Running', podIP: '10.0.0.5', ...status } });
  expect(portEndpoint(pod, 80)?.host).toBe(host);
});
