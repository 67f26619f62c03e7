import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  trimEndpointSlice,
  trimObject,
  trimPod,
  trimService,
  trimTemplate,
} from '../../dist/contract/trim.js';
import { confineService } from '../../dist/core/confinement/confine.js';
import { candidatesOf, podEndpoint } from '../../dist/core/confinement/endpoints.js';
import { contractOfTemplate } from '../../dist/features/faros/template.js';
import { instance, template } from '../support/gateway/manifests.js';

const RUNS = { seed: 15, numRuns: 1000 };
const oneOf = (...values) => fc.constantFrom(...values, undefined);
const few = (entry) => fc.array(entry, { maxLength: 3 });
const ip = oneOf('10.0.0.1', '10.0.0.2');
const uid = oneOf('one', 'two');
const flag = oneOf(true, false);
const target = { namespace: 'own', service: 'web', port: 'http', labels: { owner: 'a' } };

function outcomeOf(check) {
  try {
    return check();
  } catch (error) {
    return error.message;
  }
}

/** As a watch keeps it. */
const kept = (trim, object) => JSON.parse(JSON.stringify(trim(object)));

function checksAlike(objects, trim, check) {
  const property = fc.property(objects, (object) => {
    expect(outcomeOf(() => check(kept(trim, object)))).toEqual(outcomeOf(() => check(object)));
  });
  fc.assert(property, RUNS);
}

test('a trimmed Service is confined as the whole one is', () => {
  const port = fc.record({
    name: oneOf('http', 'other'),
    port: oneOf(80, 81),
    protocol: oneOf('TCP', 'UDP'),
  });
  const services = fc.record({
    metadata: fc.record({ labels: oneOf({ owner: 'a' }, { owner: 'b' }) }),
    spec: fc.record({
      type: oneOf('ClusterIP', 'ExternalName'),
      ipFamilies: oneOf(['IPv6']),
      ports: few(port),
    }),
  });
  checksAlike(services, trimService, (service) => confineService(target, service));
});

test('a trimmed EndpointSlice gives the same candidates', () => {
  const endpoint = fc.record({
    addresses: few(ip.filter(Boolean)),
    conditions: fc.record({ ready: flag, serving: flag, terminating: flag }),
    targetRef: fc.record({
      kind: oneOf('Pod', 'Node'),
      name: oneOf('web'),
      namespace: oneOf('own', 'other'),
      uid,
    }),
  });
  const slices = fc.record({
    metadata: fc.constant({ name: 'web-1' }),
    addressType: oneOf('IPv4', 'IPv6'),
    ports: few(fc.record({ name: oneOf('http'), port: oneOf(80) })),
    endpoints: few(endpoint),
  });
  const ipv4 = {
    addressType: 'IPv4',
    ports: [{ name: 'http', port: 80 }],
    endpoints: [{ addresses: ['10.0.0.9'] }],
  };
  const port = { name: 'http', number: 80, family: 'IPv6' };
  checksAlike(slices, trimEndpointSlice, (slice) => candidatesOf(target, port, [ipv4, slice]));
});

test('a trimmed Pod passes confinement only if the whole one does', () => {
  const pods = fc.record({
    metadata: fc.record({ uid, creationTimestamp: oneOf('early'), deletionTimestamp: oneOf('late') }),
    spec: fc.record({ hostNetwork: flag }),
    status: fc.record({
      phase: oneOf('Running', 'Failed'),
      podIP: ip,
      podIPs: few(fc.record({ ip })),
      conditions: few(fc.record({ type: oneOf('Ready', 'Initialized'), status: oneOf('True', 'False') })),
    }),
  });
  const candidate = { host: '10.0.0.1', port: 80, pod: { name: 'web', uid: 'one' } };
  checksAlike(pods, trimPod, (pod) =>
    ['ready', 'terminating'].map((state) => podEndpoint({ ...candidate, state }, pod)),
  );
});

test('a trimmed Template gives the same contract', () => {
  const whole = template('app', { development: { idleTimeoutSeconds: 60, image: 'large' }, schema: {} });
  expect(contractOfTemplate('app', kept(trimTemplate, whole))).toEqual(contractOfTemplate('app', whole));
});

test('a trimmed instance loses only its type and Kubernetes’ bookkeeping', () => {
  const { apiVersion: _, kind, ...rest } = instance('app', 'own');
  const metadata = { ...rest.metadata, annotations: { a: 'b' } };
  const annotations = { a: 'b', 'kubectl.kubernetes.io/last-applied-configuration': '{}' };
  const whole = { ...rest, kind, metadata: { ...metadata, annotations, managedFields: [] } };
  expect(kept(trimObject, whole)).toEqual({ ...rest, metadata });
});
