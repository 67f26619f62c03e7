import { expect } from 'vitest';

export function expectRefusal(answer, code, step, cause) {
  expect(answer.json).toMatchObject({
    kind: 'Status',
    status: 'Failure',
    code,
    message: expect.stringMatching(cause),
  });
  expect(answer.json.reason).toBeTruthy();
  expect(answer.status).toBe(code);
  expect(answer.headers['sluice-error']).toBe(step);
  expect(answer.headers['x-request-id']).toBeTruthy();
  if (code === 503) expect(answer.headers['retry-after']).toMatch(/^\d+$/);
}

/** For the result of a command that fails: one line on stderr, and exit code 1. */
export function expectCommandError({ code, stderr }, cause) {
  expect([code, stderr]).toEqual([1, expect.stringMatching(/^error: .*\n$/)]);
  expect(stderr).toMatch(cause);
}
