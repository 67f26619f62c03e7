import fc from 'fast-check';
import { expect, test } from 'vitest';
import { walk } from '../../../dist/contract/dot-path.js';
import { objectRefOf } from '../../../dist/contract/object-ref.js';
import { Refusal } from '../../../dist/contract/refusal.js';
import { candidatesOf, podEndpoint } from '../../../dist/core/confinement/endpoints.js';
import { resolveTarget } from '../../../dist/core/confinement/resolve.js';
import { resolveMarker } from '../../../dist/features/faros/activity.js';
import { contractOfTemplate } from '../../../dist/features/faros/template.js';
import { finishConfig } from '../../../dist/gateway/config.js';
import { GROUP, template } from '../../support/gateway/manifests.js';

const seeded = { seed: 20_261_225, numRuns: 5000 };
const HOME = 'ws-default';
const app = objectRefOf(finishConfig({}).catalog.kinds.get('instances'), 'ws', undefined, 'app');
const contract = contractOfTemplate('app', template());

/** Mostly the honest value, so that forgeries get past the other checks. */
const mostly = (honest, ...forged) =>
  fc.oneof(
    { weight: 12, arbitrary: fc.constant(honest) },
    { weight: 3, arbitrary: fc.constantFrom(...forged) },
    fc.jsonValue(),
  );
const namespace = mostly(HOME, 'victim', `${HOME}/../victim`, `${HOME}\n`, [HOME], '', undefined);
const name = mostly('web', '../victim', 'web/proxy', 'https:web:443', 'web?x', 'web\n', '..', ['web']);
const ref = fc.record({ name, namespace });
const refOrName = fc.oneof(ref, name);
const inside = (claimed) => [HOME, '', undefined, null].includes(claimed);

test('no status resolves outside the runtime namespace, or to a name that is more than a name', () => {
  let resolved = 0;
  const statuses = fc.record({
    runtimeNamespace: namespace,
    serviceRef: refOrName,
    controlSecretRef: refOrName,
  });
  const property = fc.property(statuses, (status) => {
    let target;
    try {
      target = resolveTarget(app, { status }, contract, contract.verbs.get('api'));
    } catch (error) {
      expect(error).toBeInstanceOf(Refusal);
      expect(error.code).toBe(409);
      return;
    }
    resolved++;
    expect([target.namespace, status.runtimeNamespace]).toEqual([HOME, HOME]);
    expect(inside(status.serviceRef.namespace) && inside(status.controlSecretRef.namespace)).toBe(true);
    expect(`${target.service} ${target.secret}`).toMatch(/^[a-z0-9][-a-z0-9]* [a-z0-9][-.a-z0-9]*$/);
  });
  fc.assert(property, seeded);
  expect(resolved).toBeGreaterThan(500);
});

test('no runtimeRef gets another kind of object, or another namespace, written to', () => {
  let resolved = 0;
  const apiVersion = mostly(`${GROUP}/v1alpha1`, 'v1', 'apps/v1', `${GROUP}/../../api/v1`, `${GROUP}/v1?x`);
  const refs = fc.record({ name, namespace, apiVersion, resource: mostly('apps', 'secrets', 'apps/status') });
  const property = fc.property(refs, (runtimeRef) => {
    const { marker } = resolveMarker(app, { status: { runtimeRef } }, contract);
    if (!marker) return;
    resolved++;
    expect(marker).toMatchObject({ apiVersion: `${GROUP}/v1alpha1`, resource: 'apps', namespace: HOME });
    expect(inside(runtimeRef.namespace) && /^[a-z0-9][-.a-z0-9]*$/.test(marker.name)).toBe(true);
  });
  fc.assert(property, seeded);
  expect(resolved).toBeGreaterThan(500);
});

test('no endpoint is dialled unless it is the address of a live Pod of the namespace', () => {
  let dialled = 0;
  const endpoints = fc.record({
    addresses: fc.tuple(mostly('192.0.2.1', '192.0.2.99', 'victim.example')),
    targetRef: fc.record({
      kind: mostly('Pod', 'Node'),
      name,
      namespace,
      uid: fc.constantFrom('uid', 'old', undefined),
    }),
  });
  const pods = fc.record({
    metadata: fc.record({
      uid: fc.constant('uid'),
      deletionTimestamp: fc.constantFrom(undefined, undefined, 'now'),
    }),
    spec: fc.record({ hostNetwork: fc.constantFrom(undefined, false, true) }),
    status: fc.record({
      phase: fc.constantFrom('Running', 'Running', 'Failed'),
      podIPs: fc.constant([{ ip: '192.0.2.1' }]),
    }),
  });
  const property = fc.property(endpoints, pods, (endpoint, pod) => {
    const slice = { ports: [{ name: 'http', port: 80 }], endpoints: [endpoint] };
    const [candidate] = candidatesOf({ namespace: HOME }, { name: 'http' }, [slice]);
    const confined = candidate && podEndpoint(candidate, pod);
    if (!confined) return;
    dialled++;
    expect(confined).toMatchObject({ origin: 'http://192.0.2.1:80', key: expect.stringContaining('uid') });
    expect(
      endpoint.targetRef.kind === 'Pod' &&
        endpoint.targetRef.uid !== 'old' &&
        inside(endpoint.targetRef.namespace),
    ).toBe(true);
    expect([pod.status.phase, pod.metadata.deletionTimestamp, !pod.spec.hostNetwork]).toEqual([
      'Running',
      undefined,
      true,
    ]);
  });
  fc.assert(property, seeded);
  expect(dialled).toBeGreaterThan(100);
});

test('a dual-stack Pod is dialled once, in the Service’s primary family', () => {
  const sliceOf = (addressType, address) => ({
    addressType,
    ports: [{ port: 80 }],
    endpoints: [{ addresses: [address], targetRef: { kind: 'Pod', name: 'web' } }],
  });
  const slices = [sliceOf('IPv6', '2001:db8::1'), sliceOf('IPv4', '192.0.2.1')];
  expect(candidatesOf({ namespace: HOME }, { name: '', family: 'IPv4' }, slices)).toMatchObject([
    { host: '192.0.2.1' },
  ]);
});

test('endpoints that are not ready do not crowd out one that is', () => {
  const at = (last, conditions) => ({ addresses: [`192.0.2.${last}`], conditions });
  const endpoints = [...Array.from({ length: 70 }, (_, index) => at(index, { ready: false })), at(99)];
  const candidates = candidatesOf({ namespace: HOME }, { name: '' }, [{ ports: [{ port: 80 }], endpoints }]);
  expect([candidates.length, candidates[0].host]).toEqual([64, '192.0.2.99']);
});

test.each([
  ['terminating', 'True', true],
  ['terminating', 'False', false],
  ['unready', 'True', false],
])('a deleted Pod, %s in its slice and with Ready %s, is dialled: %s', (state, status, dialled) => {
  const pod = {
    metadata: { uid: 'uid', deletionTimestamp: 'now' },
    status: { podIP: '192.0.2.1', conditions: [{ type: 'Ready', status }] },
  };
  const candidate = { host: '192.0.2.1', port: 80, state, pod: { name: 'web' } };
  expect(podEndpoint(candidate, pod) !== undefined).toBe(dialled);
});

test('a path finds own properties only', () => {
  for (const path of ['status.constructor.name', 'status.__proto__', 'status.name.length']) {
    expect(walk({ status: { name: 'web' } }, path)).toBeUndefined();
  }
});
