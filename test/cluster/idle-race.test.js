// Two gateway replicas and a real API server, with calls, crashes and outages at the worst moments.
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { startApiProxy } from '../support/cluster/api-proxy.js';
import { startCluster } from '../support/cluster/cluster.js';
import { startClusterWorld, stopAll } from '../support/cluster/cluster-world.js';
import {
  addDeployment,
  idleSettings,
  MAY_PATCH,
  startScaler,
  tenants,
} from '../support/cluster/idle-deployments.js';
import { startGateway } from '../support/gateway/gateway.js';
import { until } from '../support/processes.js';

const AFTER_MS = 2000;
/** From a marker until its object is due. A call can be a quarter of `afterSeconds` later than its marker. */
const DUE_MS = AFTER_MS * 1.25;
const pass = (_name, _patch, forward) => forward();
const isSuspension = (patch) => patch.spec?.replicas === 0;
const isWake = (patch) => patch.spec?.replicas > 0;
let cluster;
let world;
let scaler;
let proxies;
let gateways;

beforeAll(async () => {
  cluster = await startCluster(['alice']);
  await cluster.apply(tenants());
  scaler = await startScaler(cluster, { answerMs: 100 });
  proxies = [await startApiProxy(cluster), await startApiProxy(cluster)];
  const settings = { ...idleSettings({ afterSeconds: AFTER_MS / 1000 }), kubernetes: { watch: true } };
  world = await startClusterWorld(cluster, settings, MAY_PATCH);
  await world.gateway.stop();
  gateways = await Promise.all(proxies.map(startReplica));
});
afterEach(() => {
  for (const proxy of proxies) Object.assign(proxy, { watchLagMs: 0, onPatch: pass });
});
afterAll(() => stopAll(scaler, world, ...(proxies ?? []), cluster));

/** The first replica reads its objects, and the second watches them. */
async function startReplica({ url }, index) {
  const { settings, token } = world.gateway.chart;
  const kubeconfig = cluster.kubeconfig({ token }, url);
  const kubernetes = { ...settings.kubernetes, kubeconfig, watch: index === 1 };
  const gateway = await startGateway({ ...settings, kubernetes });
  world.gateways.push(gateway);
  return gateway;
}

async function add(name, options) {
  const app = await addDeployment(cluster, name, options);
  await scaler.started(name);
  return app;
}

const addMany = (prefix, length) =>
  Promise.all(Array.from({ length }, (_, index) => add(`${prefix}-${index}`)));

/** A caller is not told what is behind an outage, but the call's record is. */
async function troubleOf({ status, text, headers }, gateway) {
  if (status === 200) return text;
  const recordOf = () => gateway.records().find(({ id }) => id === headers['x-request-id']);
  return JSON.stringify(await until(recordOf, 2000).catch(() => text));
}

async function expectServed(app, gateway) {
  const answer = await app.call(gateway);
  expect(answer.status, await troubleOf(answer, gateway)).toBe(200);
}

test('no call around the deadline is lost, on either replica, in 200 rounds', async () => {
  const [OBJECTS, ROUNDS_EACH] = [25, 8];
  // Each replica looks twice a second, so a suspension falls in the middle of this range.
  const round = fc.record({ replica: fc.nat(1), lateMs: fc.integer({ min: -200, max: 600 }) });
  const rounds = fc.sample(round, { seed: 14, numRuns: OBJECTS * ROUNDS_EACH, unbiased: true });
  // So that only the lease can tell this replica of a suspension in time.
  proxies[1].watchLagMs = 400;
  const outcomes = [];

  // One at a time: a burst of first calls is a burst of new connections, and the proxies in this
  // process accept one in each turn of its event loop. On a busy machine that outlasts a decision.
  let joining = Promise.resolve();
  async function join(name) {
    const app = await add(name);
    for (const gateway of gateways) await expectServed(app, gateway);
    return app;
  }

  async function play(index) {
    await sleep((index * DUE_MS) / OBJECTS);
    joining = joining.then(() => join(`race-${index}`));
    const app = await joining;
    for (const { replica, lateMs } of rounds.slice(index * ROUNDS_EACH, (index + 1) * ROUNDS_EACH)) {
      // Leaves a marker, and a plan in the cache of the replica that is to be called.
      await expectServed(app, gateways[replica]);
      const { annotations } = (await app.read()).metadata;
      await sleep(
        Math.max(0, Date.parse(annotations['sluice.dev/last-activity']) + DUE_MS + lateMs - Date.now()),
      );
      const answer = await app.call(gateways[replica], { method: 'POST', body: 'payload' });
      const hasWoken = (await app.annotation('woken')) !== annotations['sluice.dev/woken'];
      const isLost = answer.json?.length !== 'payload'.length;
      outcomes.push({
        name: app.name,
        replica,
        lateMs,
        hasWoken,
        lost: isLost && (await troubleOf(answer, gateways[replica])),
      });
    }
  }
  await Promise.all(Array.from({ length: OBJECTS }, (_, index) => play(index)));

  expect(outcomes.filter(({ lost }) => lost)).toEqual([]);
  // Each replica has seen both sides of the deadline.
  expect(new Set(outcomes.map(({ replica, hasWoken }) => `${replica} ${hasWoken}`)).size).toBe(4);
}, 180_000);

describe('a replica suspends nothing until afterSeconds after', () => {
  test('its start, however old the marker', async () => {
    await Promise.all(gateways.map((gateway) => gateway.stop()));
    const app = await add('old', { annotations: { 'sluice.dev/last-activity': '2020-01-01T00:00:00Z' } });
    gateways = await Promise.all(proxies.map(startReplica));
    const startedAt = Math.min(...gateways.map(({ logs }) => new Date(logs()[0].time)));
    expect(await app.suspended()).toBeGreaterThanOrEqual(startedAt + AFTER_MS);
  });

  test('an API outage, though it was in the middle of a sweep', async () => {
    const times = (gateway, message) => gateway.logs().filter(({ msg }) => msg === message).length;
    /** Gives the time at which it ended. */
    async function outage(count, during) {
      for (const proxy of proxies) proxy.goDown();
      await until(() => gateways.every((it) => times(it, 'idle objects cannot be looked for') >= count));
      await during?.();
      const endedAt = Date.now();
      for (const proxy of proxies) proxy.comeBack();
      await until(() => gateways.every((it) => times(it, 'idle objects are looked for again') >= count));
      return endedAt;
    }
    let isOver = false;
    const held = new Set();
    for (const proxy of proxies)
      proxy.onPatch = async (_name, _patch, forward) => {
        if (isOver) return forward();
        held.add(proxy);
        await until(() => isOver);
        throw new Error('cut');
      };
    // After the first outage they all fall due together, and are more than a replica patches at once.
    let apps;
    await outage(1, async () => (apps = await addMany('outage', 12)));
    await until(() => held.size === proxies.length);
    const endedAt = await outage(2);
    isOver = true;
    const suspendedAt = await Promise.all(apps.map((app) => app.suspended()));
    expect(Math.min(...suspendedAt)).toBeGreaterThanOrEqual(endedAt + AFTER_MS);
  });
});

test('a suspension that the API server is slow to answer holds up no other', async () => {
  let isOver = false;
  for (const proxy of proxies)
    proxy.onPatch = async (name, _patch, forward) => {
      if (name === 'slow') await until(() => isOver);
      return forward();
    };
  const failures = () =>
    Promise.all(gateways.map(({ metric }) => metric('sluice_suspension_failures_total')));
  const before = await failures();
  await addDeployment(cluster, 'slow');
  await sleep(1200);
  await (await addDeployment(cluster, 'next')).suspended();
  // The slow patches have not timed out yet.
  expect(await failures()).toEqual(before);
  isOver = true;
});

describe('the next call wakes an object whose replica was killed', () => {
  // One crash finds an object at each step. `arrives` is when the patch reaches the API server.
  const STEPS = [
    { step: 'before its suspension was stored', name: 'a', at: isSuspension, arrives: 'never' },
    { step: 'with its suspension still on the way', name: 'b', at: isSuspension, arrives: 'after' },
    { step: 'once its suspension was stored', name: 'c', at: isSuspension, arrives: 'before' },
    { step: 'before its wake was stored', name: 'd', at: isWake, arrives: 'never' },
    { step: 'with its wake still on the way', name: 'e', at: isWake, arrives: 'after' },
    { step: 'once its wake was stored', name: 'f', at: isWake, arrives: 'before' },
    { step: 'while a call waited', name: 'g' },
  ];
  const apps = {};

  beforeAll(async () => {
    const [victim] = gateways;
    const reached = new Set();
    const late = [];
    proxies[0].onPatch = async (name, patch, forward) => {
      const { at, arrives } = STEPS.find((step) => step.name === name) ?? {};
      if (!at?.(patch)) return forward();
      if (arrives === 'before') (await forward()).resume();
      if (arrives === 'after') late.push(forward);
      reached.add(name);
      await victim.exited;
      throw new Error('cut');
    };
    // The other replica leaves the suspensions to the victim.
    proxies[1].onPatch = () => Promise.reject(new Error('cut'));

    const addAll = (steps) =>
      Promise.all(steps.map(async ({ name }) => (apps[name] = await add(name, { replicas: 3 }))));
    const waking = await addAll(STEPS.filter(({ at }) => at !== isSuspension));
    await Promise.all(waking.map((app) => app.suspended()));
    await addAll(STEPS.filter(({ at }) => at === isSuspension));
    await until(() => reached.size === 3);
    scaler.mayStart = () => victim.exited.then(() => sleep(500));
    const calls = Promise.allSettled(waking.map((app) => app.call(victim)));
    await until(
      () =>
        reached.size === 6 && victim.logs().some(({ msg, instance }) => msg === 'woken' && instance === 'g'),
    );

    await victim.stop('SIGKILL');
    await calls;
    for (const forward of late) (await forward()).resume();
    proxies[1].onPatch = pass;
  });

  test.concurrent.for(STEPS)('$step', async ({ name }, { expect }) => {
    expect((await apps[name].call(gateways[1])).json).toMatchObject({ name });
    expect((await apps[name].read()).spec.replicas).toBe(3);
  });
});
