import { beforeAll, describe, expect, test } from 'vitest';
import { expectRefusal } from '../support/gateway/refusals.js';
import { useClockedWorld } from '../support/gateway/use-world.js';
import { follow, open, openWebSocket, send } from '../support/net/http.js';
import { addStreamingApp } from '../support/net/streams.js';
import { until } from '../support/processes.js';

const DRAIN_MS = 10_000;
const world = useClockedWorld({ drainSeconds: DRAIN_MS / 1000 });
const asOwner = () => ({ token: world.tokens.owner });

describe('in a drain', () => {
  const seen = {};
  beforeAll(async () => {
    const [app, slow, chunked] = [await addStreamingApp(world), await world.add(), await world.add()];
    const gateway = await world.addGateway();
    const held = {};
    slow.workload.handle = (_request, response) => (held.slow = response);
    chunked.workload.handle = (_request, response) => {
      held.chunked = response;
      response.write('begun ');
    };
    const logs = await Promise.all(
      Array.from({ length: 10 }, () => open(gateway.url, app.at('/log'), asOwner())),
    );
    const cuts = logs.map((log) => follow(log).ending.then((ending) => [ending, world.clock.now()]));
    const tunnel = await openWebSocket(gateway.url, app.at('/portforward'), asOwner());
    const page = follow(await open(gateway.url, chunked.at('/proxy'), asOwner()));
    const inFlight = send(gateway.url, slow.at('/proxy'), asOwner());
    await until(() => held.slow);

    const drained = gateway.drain();
    for (let ms = 0; ms < DRAIN_MS / 2; ms += 50) await gateway.pass(50);
    seen.cuts = await Promise.all(cuts);
    seen.tunnel = await tunnel.closed;
    held.slow.end('finished');
    held.chunked.end('ended');
    seen.inFlight = await inFlight;
    seen.page = [await page.ending, page.text];
    await world.clock.runUntil(drained);
    seen.records = gateway.records();
  });

  test('a request under way finishes', () => expect(seen.inFlight.text).toBe('finished'));

  test('a chunked answer finishes, though its verb also takes upgrades', () => {
    expect(seen.page).toEqual(['complete', 'begun ended']);
  });

  test('streams are cut, so that none looks complete', () => {
    expect(new Set(seen.cuts.map(([ending]) => ending))).toEqual(new Set(['cut']));
  });

  test('streams end at different times', () => {
    expect(new Set(seen.cuts.map(([, time]) => time)).size).toBe(10);
  });

  test('a tunnel is told why it ends', () => {
    expect(seen.tunnel).toEqual({ code: 1001, reason: 'the gateway is shutting down' });
  });

  test('each cut is recorded', () => {
    expect(seen.records.filter(({ outcome }) => outcome === 'cut')).toHaveLength(11);
  });
});

test('new connections are taken for a fifth of drainSeconds', async () => {
  const app = await world.add();
  const gateway = await world.addGateway();
  const call = () => send(gateway.url, app.at('/status'), asOwner());
  void gateway.drain();
  await gateway.pass(DRAIN_MS / 5 - 1);
  expect((await call()).status).toBe(200);
  await gateway.pass(1);
  await expect(call()).rejects.toThrow('ECONNREFUSED');
});

test('a call that does not end gets a 503 at four fifths of drainSeconds, and the drain ends in time', async () => {
  const stuck = await world.add();
  stuck.workload.handle = () => {};
  const gateway = await world.addGateway();
  const hanging = send(gateway.url, stuck.at('/api'), asOwner());
  await until(() => stuck.workload.requests.length);
  const drained = gateway.drain();
  expectRefusal(await gateway.after(DRAIN_MS * 0.8, hanging), 503, 'relay', /shutting down/);
  await gateway.within(DRAIN_MS * 0.2, drained);
});
