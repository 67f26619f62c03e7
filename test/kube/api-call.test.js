import { expect, test } from 'vitest';
import { outageOf } from '../../dist/kube/api-call.js';

const call = { step: 'confine', path: '/api/v1/namespaces/shop/pods/private-pod' };
const failure = (status, body, isCallersCall) => outageOf(call, { status, body }, isCallersCall);

test.each([
  [401, "does not accept the gateway's credential"],
  [403, 'lacks a right on pods in namespace "shop"'],
  [429, 'is overloaded'],
  [500, 'failed with 500 InternalError'],
])('a %i gives its cause, and keeps names for the log', (status, cause) => {
  const outage = failure(status, { reason: 'InternalError', message: 'private words' });
  expect(outage).toMatchObject({ code: 503, message: expect.stringContaining(cause) });
  expect(outage.body()).not.toContain('private');
  expect(outage.details.detail).toContain('private words');
});

test('a call that the caller could have made quotes the API server', () => {
  expect(failure(500, { message: 'the webhook failed' }, true).message).toContain('500: the webhook failed');
});

test('a denial of the gateway is never quoted', () => {
  expect(failure(403, { message: 'User "private" cannot' }, true).body()).not.toContain('private');
});
