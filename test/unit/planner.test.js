import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { finishConfig } from '../../src/config/load.ts';
import { bearerCaller } from '../../src/contract/caller.ts';
import { Outage, Refusal } from '../../src/contract/refusal.ts';
import { subjectOf } from '../../src/contract/subject.ts';
import { Admission } from '../../src/gateway/admission.ts';
import { Lookups } from '../../src/gateway/lookups.ts';
import { Planner } from '../../src/gateway/planner.ts';
import { UserNames } from '../../src/gateway/user-names.ts';
import { instanceWithRuntime, template } from '../support/manifests.js';

const config = finishConfig({});
const [instance, service, secret, slice] = instanceWithRuntime('app', 'default-default', [
  { host: '127.0.0.1', port: 1 },
]);
const denial = new Refusal(403, 'authorize', 'no');
let source;
let planner;

beforeEach(() => {
  vi.useFakeTimers();
  const answers = {
    readAs: instance,
    allows: true,
    userName: 'u',
    template: template(),
    service,
    secret,
    endpointSlices: [slice],
  };
  source = Object.fromEntries(
    Object.entries(answers).map(([name, answer]) => [name, vi.fn(async () => answer)]),
  );
  source.reach = { type: 'as-written' };
  planner = new Planner(
    config,
    new Lookups(source, new UserNames(source), 5000),
    new Admission(config.limits, true),
  );
});
afterEach(() => vi.useRealTimers());

function question({ token = 'a', ...rest } = {}) {
  const subject = subjectOf(config.catalog.kinds.get('instances'), 'default', undefined, 'app');
  return { caller: bearerCaller(`Bearer ${token}`), subject, verb: 'api', method: 'GET', ...rest };
}
const cached = (options) => planner.cached(question(options), performance.now());
const ask = async (options) => cached(options) ?? planner.plan(question(options));

test('concurrent requests share each lookup, and callers share none of their decisions', async () => {
  await Promise.all([ask(), ask(), ask({ verb: 'log' }), ask({ token: 'b' })]);
  expect(source.readAs).toHaveBeenCalledTimes(2);
  expect(source.service).toHaveBeenCalledTimes(1);
  source.allows.mockResolvedValue(false);
  await expect(ask({ method: 'POST' })).rejects.toMatchObject({ code: 403 });
});

test('a plan in use is refreshed ahead of expiry, so no request waits', async () => {
  await ask();
  for (let elapsed = 0; elapsed < 70_000; elapsed += 100) {
    await vi.advanceTimersByTimeAsync(100);
    expect(cached()).toBeDefined();
  }
  expect(source.readAs.mock.calls.length).toBeLessThan(21);
  expect(source.secret).toHaveBeenCalledTimes(2);
});

test('a plan expires with its oldest input', async () => {
  await ask({ verb: 'log' });
  await vi.advanceTimersByTimeAsync(3000);
  source.readAs.mockRejectedValue(denial);
  await ask();
  await vi.advanceTimersByTimeAsync(2000);
  await expect(ask()).rejects.toBe(denial);
});

test('an outage leaves a plan its time and no more, and is kept for a second', async () => {
  await ask();
  source.readAs.mockRejectedValueOnce(new Outage('authorize', 'down'));
  await vi.advanceTimersByTimeAsync(4500);
  await ask();
  await vi.advanceTimersByTimeAsync(400);
  expect(cached()).toBeDefined();
  await vi.advanceTimersByTimeAsync(100);
  await expect(ask()).rejects.toMatchObject({ code: 503 });
  await vi.advanceTimersByTimeAsync(500);
  expect(await ask()).toMatchObject({ type: 'http' });
});

test('a request that joins a slow decision does not get one that is too old', async () => {
  source.service.mockImplementation(() => new Promise((resolve) => setTimeout(resolve, 5400, service)));
  const first = ask();
  await vi.advanceTimersByTimeAsync(5200);
  source.readAs.mockRejectedValue(denial);
  const late = ask().catch((error) => error);
  await vi.advanceTimersByTimeAsync(500);
  expect([(await first).type, await late]).toEqual(['http', denial]);
});

test('doubt drops the workload’s lookups at most once a second', async () => {
  for (let elapsed = 0; elapsed < 2500; elapsed += 100) {
    (await ask()).route.doubt();
    await vi.advanceTimersByTimeAsync(100);
  }
  expect(source.secret).toHaveBeenCalledTimes(3);
  expect(source.readAs).toHaveBeenCalledTimes(1);
});
