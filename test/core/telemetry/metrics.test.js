import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { template } from '../../support/gateway/manifests.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { open, send } from '../../support/net/http.js';

const world = useFilesWorld({}, { owner: [{ resources: ['*'], verbs: ['*'] }] });
let app;
let unmarked;
let gateway;
let log;
beforeAll(async () => {
  const { owner: token } = world.tokens;
  app = await world.add({ status: { runtimeRef: undefined } });
  await world.apply([template('unmarked', { instanceCRD: undefined })]);
  unmarked = await world.add({ template: 'unmarked' });
  gateway = await world.addGateway({ cacheSeconds: 60 });
  for (const rest of ['/api', '/api', '/nope']) await send(gateway.url, app.at(rest), { token });
  log = await open(gateway.url, app.at('/log'), { token });
});
afterAll(() => void log.destroy());

describe('after two reads, a refusal and a stream that is still open', () => {
  test.each([
    ['sluice_requests_total', 'type="http",code="200",step=""', 2],
    ['sluice_requests_total', 'code="404",step="contract"', 1],
    ['sluice_request_duration_seconds_bucket', 'type="http",le="+Inf"', 2],
    ['sluice_request_duration_seconds_count', '', 3],
    ['sluice_open_streams', 'type="stream"', 1],
    ['sluice_cache_hits_total', 'cache="plan"', 1],
    ['sluice_activity_unrecorded_total', '', 1],
  ])('%s{%s} is %i', async (name, labels, value) => {
    expect(await gateway.metric(name, labels)).toBe(value);
  });
});

test('no metric names an instance or a user', async () => {
  expect((await send(gateway.adminUrl, '/metrics')).text).not.toMatch(new RegExp(`${app.name}|owner`));
});

test('a watch of the Pod view is an open stream', async () => {
  const pods = '/apis/subresources.sluice.dev/v1alpha1/podviews/instances/proxy/api/v1/pods';
  const watch = await world.open(`${pods}?watch=1`);
  expect(await world.gateway.metric('sluice_open_streams')).toBe(1);
  watch.destroy();
});

test('a Template that asks for no marker leaves no write out', async () => {
  const { status } = await world.send(unmarked.at('/api'));
  expect([status, await world.gateway.metric('sluice_activity_unrecorded_total')]).toEqual([200, 0]);
});
