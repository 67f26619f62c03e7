import fc from 'fast-check';
import { expect, test } from 'vitest';
import { redact } from '../../../dist/features/pods/redact.js';

const isOwnNode = (word) => word === 'worker-1';

test.each([
  [
    'Pod should schedule on: nodeclaim/default-x, node/ip-10-0-1-5.ec2.internal',
    'Pod should schedule on: nodeclaim/<node>, node/<node>',
  ],
  ['node "worker-3" not found', 'node "<node>" not found'],
  ['Volume is already used by pod(s) billing-0, billing-1', 'Volume is already used by pod(s) <pod>'],
  [
    'Liveness probe failed: command "mysql -p\\"x\\"" timed out after 1s',
    'Liveness probe failed: command timed out after 1s',
  ],
  ['mkdir /var/lib/kubelet/pods/1/volumes: read-only', 'mkdir <path>: read-only'],
  [
    'Successfully assigned team-a/shop-1 to gke-pool-1.c.internal',
    'Successfully assigned team-a/shop-1 to <node>',
  ],
  ['Preempted by pod 1234 on node other-7', 'Preempted by pod <pod> on node <node>'],
  ['node "worker-1" not found.', 'node "<node>" not found.'],
  [
    'Get "http://10.1.2.3:8080/": dial tcp 10.1.2.3:8080: refused',
    'Get "http://<address>:8080/": dial tcp <address>:8080: refused',
  ],
  ['dial tcp [fd00::1:2]:80, and ::ffff:10.0.0.1.', 'dial tcp [<address>]:80, and <address>.'],
  ['lookup registry on 10.96.0.10:53: no such host', 'lookup registry on <address>:53: no such host'],
])("%s loses what is not the tenant's", (message, expected) => {
  expect(redact(message, isOwnNode)).toBe(expected);
});

test.each([
  'Back-off pulling image "registry.example/shop:1.2.3"',
  'back-off 10s restarting failed container=app at 12:30:45',
  '0/3 nodes are available: 3 Insufficient cpu.',
  'worker-10 is not worker-1a',
])('%s stays as it is', (message) => {
  expect(redact(message, isOwnNode)).toBe(message);
});

test('no address is left, whatever punctuation stands around it', () => {
  const address = fc.oneof(
    fc.ipV4(),
    fc.ipV6().filter((text) => /[\da-f]/.test(text)),
  );
  const around = fc.constantFrom(
    [' ', ' '],
    ['"', '"'],
    ['[', ']:80'],
    ['(', ')'],
    ['=', ','],
    [' ', '.'],
    [' ', ': x'],
    ['//', '/'],
  );
  const property = fc.property(address, around, (text, [before, after]) => {
    expect(redact(`see${before}${text}${after}`, isOwnNode)).toBe(`see${before}<address>${after}`);
  });
  fc.assert(property, { seed: 20_261_231, numRuns: 3000 });
});
