import { beforeEach, expect, test, vi } from 'vitest';
import { bearerCaller } from '../../../dist/contract/caller.js';
import { objectRefOf } from '../../../dist/contract/object-ref.js';
import { Outage, Refusal } from '../../../dist/contract/refusal.js';
import { Core } from '../../../dist/core/core.js';
import { describe } from '../../../dist/features/describe/index.js';
import { proxy } from '../../../dist/features/proxy/index.js';
import { tunnel } from '../../../dist/features/tunnel/index.js';
import { finishConfig } from '../../../dist/gateway/config.js';
import { clockForTest } from '../../support/clock.js';
import { instanceWithRuntime, template } from '../../support/gateway/manifests.js';

let clock;
const config = finishConfig({ limits: { lookups: 16 } });
const [instance, service, secret, slice] = instanceWithRuntime('app', 'default-default', [
  { host: '127.0.0.1', port: 1 },
]);
const denial = new Refusal(403, 'authorize', 'no');
let source;
let listeners;
let planner;
let store;

beforeEach(() => {
  clock = clockForTest();
  const answers = {
    readAs: instance,
    allows: true,
    identify: { user: 'u' },
    template: template(),
    service,
    secret,
    endpointSlices: [slice],
  };
  source = Object.fromEntries(
    Object.entries(answers).map(([name, answer]) => [name, vi.fn(async () => answer)]),
  );
  listeners = {};
  const onChange = (name) => (listener) => (listeners[name] = listener);
  const authorizer = { ...source, ttlMs: 5000, onChange: onChange('authorizer') };
  const ttlMs = { volatile: 5000, stable: 60_000 };
  store = { ...source, ttlMs, onChange: onChange('store') };
  const core = new Core(config, { authorizer, store });
  for (const feature of [describe, proxy, tunnel]) core.add(feature.start(core));
  planner = core.planner;
});

function request({ token = 'a', verb = 'api', method = 'GET', upgrade } = {}) {
  const ref = objectRefOf(config.catalog.kinds.get('instances'), 'default', undefined, 'app');
  return { caller: bearerCaller(`Bearer ${token}`), scope: { ref, verb }, method, upgrade };
}
const cached = (options) => planner.cached(request(options), clock.now());
const ask = async (options) => cached(options) ?? planner.plan(request(options));

test('concurrent requests share each lookup, but callers do not share their authorization', async () => {
  await Promise.all([ask(), ask(), ask({ verb: 'log' }), ask({ token: 'b' })]);
  expect(source.readAs).toHaveBeenCalledTimes(2);
  expect(source.service).toHaveBeenCalledTimes(1);
});

test('a plan for a read does not serve a write', async () => {
  await ask();
  source.allows.mockResolvedValue(false);
  await expect(ask({ method: 'POST' })).rejects.toMatchObject({ code: 403 });
});

test('a plan in use is refreshed ahead of expiry, so no request waits', async () => {
  await ask();
  for (let elapsed = 0; elapsed < 70_000; elapsed += 100) {
    await clock.advance(100);
    expect(cached()).toBeDefined();
  }
  expect(source.readAs.mock.calls.length).toBeLessThan(21);
  expect(source.secret).toHaveBeenCalledTimes(2);
});

test('a plan expires with its oldest input', async () => {
  await ask({ verb: 'log' });
  await clock.advance(3000);
  source.readAs.mockRejectedValue(denial);
  await ask();
  await clock.advance(2000);
  await expect(ask()).rejects.toBe(denial);
});

test('an outage leaves a plan its time and no more, and is kept for a second', async () => {
  await ask();
  source.readAs.mockRejectedValueOnce(new Outage('authorize', 'down'));
  await clock.advance(4500);
  await ask();
  await clock.advance(400);
  expect(cached()).toBeDefined();
  await clock.advance(100);
  await expect(ask()).rejects.toMatchObject({ code: 503 });
  await clock.advance(500);
  expect(await ask()).toMatchObject({ type: 'http' });
});

test('a source that never answers gives an outage within 6 s', async () => {
  source.readAs.mockReturnValue(new Promise(() => {}));
  const failed = vi.fn();
  ask().catch(failed);
  await clock.advance(5900);
  expect(failed).toHaveBeenCalledWith(expect.any(Outage));
});

test('a request that joins a slow decision does not get one that is too old', async () => {
  source.service.mockImplementation(() => new Promise((resolve) => clock.setTimeout(resolve, 5400, service)));
  const first = ask();
  await clock.advance(5200);
  source.readAs.mockRejectedValue(denial);
  const late = ask().catch((error) => error);
  await clock.advance(500);
  expect([(await first).type, await late]).toEqual(['http', denial]);
});

test('invalidating drops the workload’s lookups at most once a second', async () => {
  for (let elapsed = 0; elapsed < 2500; elapsed += 100) {
    (await ask()).route.invalidate();
    await clock.advance(100);
  }
  expect(source.secret).toHaveBeenCalledTimes(3);
  expect(source.readAs).toHaveBeenCalledTimes(1);
});

test.each([
  ['authorizer', { readAs: 2, allows: 2, service: 1 }],
  ['store', { readAs: 2, allows: 1, service: 2 }],
])('a change in the %s drops its own answers, and not the other’s', async (name, asked) => {
  await ask({ method: 'POST' });
  listeners[name]();
  await ask({ method: 'POST' });
  for (const [method, times] of Object.entries(asked))
    expect(source[method], method).toHaveBeenCalledTimes(times);
});

test('an Instance that is made again gets nothing that was cached for the last one', async () => {
  await ask();
  source.readAs.mockResolvedValue({ ...instance, metadata: { ...instance.metadata, uid: 'new' } });
  source.secret.mockResolvedValue({ ...secret, data: { token: btoa('new-token') } });
  await clock.advance(5000);
  expect((await ask()).route.token).toBe('new-token');
  expect(source.service).toHaveBeenCalledTimes(2);
});

test.each([
  ['an Instance with no status', 'readAs', { ...instance, status: {} }],
  ['a Template without the verb', 'template', template('app', { dataPlane: {} })],
  ['an empty token', 'secret', { ...secret, data: {} }],
  ['a Service with no endpoints', 'endpointSlices', []],
])('the refusal for %s lasts a second', async (_name, method, early) => {
  source[method].mockResolvedValueOnce(early);
  await expect(ask()).rejects.toBeInstanceOf(Refusal);
  await clock.advance(900);
  await expect(ask()).rejects.toBeInstanceOf(Refusal);
  await clock.advance(100);
  expect(await ask()).toMatchObject({ type: 'http' });
});

test('an Instance that was cached before it became ready is read again, and not refused', async () => {
  source.readAs.mockResolvedValueOnce({ ...instance, status: {} });
  await ask({ verb: 'status' });
  await clock.advance(1000);
  expect(await ask()).toMatchObject({ type: 'http' });
});

test('the Pod reads for 64 endpoints stay within their caller’s share', async () => {
  const endpoints = Array.from({ length: 64 }, (_, index) => ({
    addresses: [`192.0.2.${index}`],
    targetRef: { kind: 'Pod', name: `${index}` },
  }));
  source.endpointSlices.mockResolvedValue([{ ...slice, endpoints }]);
  let [reading, most] = [0, 0];
  Object.assign(store, {
    async pod(_namespace, name) {
      most = Math.max(most, ++reading);
      await new Promise((resolve) => clock.setTimeout(resolve, 10));
      reading--;
      return { metadata: { uid: name }, status: { podIP: `192.0.2.${name}` } };
    },
  });
  await ask({ verb: 'status' });
  const plans = Promise.all([ask(), ask({ verb: 'portforward', upgrade: 'websocket' })]);
  await clock.advance(1000);
  expect((await plans).map(({ route }) => route.endpoints.length)).toEqual([64, 64]);
  expect(most).toBeGreaterThan(1);
  expect(most).toBeLessThanOrEqual(config.limits.lookups / 4);
});
