// `npm run bench:idle [-- --rounds N --seconds N --save]`: what `idle` costs, with many idle Deployments on a real API server.
import { setTimeout as sleep } from 'node:timers/promises';
import { POD_IP, startSluiceCluster, stopAll } from '../test/support/cluster/cluster-world.js';
import { send } from '../test/support/net/http.js';
import { residentBytes } from '../test/support/processes.js';
import { apiCalls, between, madeBy } from './api-calls.js';
import {
  addDeployments,
  exemptRunning,
  IDLE_OBJECTS,
  RUNNING,
  RUNNING_PATH,
  startGateways,
} from './idle-world.js';
import { hammers, wrk } from './load.js';
import { cpuSeconds, pinSelfToLoadCore, startBackend } from './machine.js';
import { MIB } from './payloads.js';
import { fine, publish, rateColumns, table, whole } from './report.js';
import { options, takeTurns, WARM_UP_BURSTS } from './rounds.js';

const LOADED_GATEWAYS = 3;
const MAX_SUSPENDING_SECONDS = 90;
/** An object is due 1.25 times `afterSeconds` after it is first seen. So this lets the rounds end just before. */
const afterSeconds = Math.ceil(
  (LOADED_GATEWAYS * (WARM_UP_BURSTS + options.rounds * options.seconds) * 1.1 + 10) / 1.25,
);

const cluster = await startSluiceCluster();
pinSelfToLoadCore();
const backend = await startBackend(POD_IP);
await addDeployments(cluster, backend);
const idle = { afterSeconds, suspend: { spec: { replicas: 0 } } };
const gateways = await startGateways(cluster, [idle, idle, undefined, undefined]);
const startedAt = Date.now();
const [loaded, unloaded, ...withoutIdle] = gateways;
const replicas = [
  { ...loaded, name: 'The replica under load' },
  { ...unloaded, name: 'The replica with no callers' },
];

const steady = await measureRates();
await exemptRunning(cluster);
await waitForSuspensions();
const unloadedMiB = residentBytes(unloaded.pid) / MIB;
const warnings = replicas.flatMap(({ logs }) => logs()).filter(({ error }) => error);
if (warnings.length > 0) console.error(`${warnings.length} warnings, such as:`, warnings[0], warnings.at(-1));
// For the last Events.
await sleep(1000);
await stopAll(...gateways);
const calls = await apiCalls(cluster);
await stopAll(backend, cluster);
publish('idle', [lookingTable(), ratesTable(), suspendingTable()].join('\n'));
process.exit(0);

async function measureRates() {
  const tool = wrk ? 'wrk' : 'autocannon';
  const call = { path: RUNNING_PATH, token: cluster.tokens.reader };
  const subjects = [
    { ...loaded, name: 'With `idle`' },
    { ...withoutIdle[0], name: 'Without' },
    { ...withoutIdle[1], name: 'Without, in a second process' },
  ];
  const load = ({ url }, seconds) => hammers[tool](url, [call], seconds);
  for (const subject of subjects) {
    const { status, text } = await send(subject.url, call.path, call);
    if (status !== 200) throw new Error(`${subject.name}: ${status} ${text}`);
    for (let left = WARM_UP_BURSTS; left > 0; left--) await load(subject, 1);
  }
  const [from, cpuBefore] = [Date.now(), cpuSeconds(unloaded.pid)];
  const rows = await takeTurns(subjects, load, { bursts: 0 });
  const to = Date.now();
  const seconds = (to - from) / 1000;
  if ((await total('sluice_suspensions_total')) > 0)
    throw new Error('The rounds overran, into the suspensions. Is the machine busy?');
  return { tool, rows, from, to, seconds, unloadedBusy: (cpuSeconds(unloaded.pid) - cpuBefore) / seconds };
}

async function total(name) {
  const counts = await Promise.all(replicas.map(({ metric }) => metric(name)));
  return counts.reduce((sum, count) => sum + count);
}

/** A patch that timed out may have been applied, and no metric counts that. So the figures come from the audit log. */
async function waitForSuspensions() {
  const deadline = startedAt + (afterSeconds * 1.25 + MAX_SUSPENDING_SECONDS) * 1000;
  while (Date.now() < deadline && (await total('sluice_suspensions_total')) < IDLE_OBJECTS) await sleep(1000);
}

function isLooking({ verb, resource }) {
  return ['list', 'watch'].includes(verb) && ['deployments', 'templates'].includes(resource);
}

function lookingTable() {
  const { from, to, seconds, unloadedBusy } = steady;
  const steadyCalls = (replica) => between(madeBy(calls, replica), from, to);
  return table(
    `Looking for ${whole(IDLE_OBJECTS)} idle Deployments`,
    [...replicas, { ...withoutIdle[0], name: 'A gateway without `idle`, under load' }],
    {
      'Lists at the start': (replica) =>
        between(madeBy(calls, replica), 0, from).filter((call) => isLooking(call) && call.verb === 'list')
          .length,
      'Lists and watches/s': (replica) => fine(steadyCalls(replica).filter(isLooking).length / seconds),
      'All API calls/s': (replica) => fine(steadyCalls(replica).length / seconds),
    },
    `Over ${whole(seconds)} s, with \`afterSeconds: ${afterSeconds}\`. The replica with no callers used ` +
      `${fine(unloadedBusy * 100)}% of a core. After the suspensions it held ${whole(unloadedMiB)} MiB.`,
  );
}

function ratesTable() {
  const { rows, tool } = steady;
  const columns = rateColumns(rows, 'Requests/s', 'request');
  return table(
    'Small GETs to a running Deployment',
    rows,
    { ...columns, 'CPU µs per request': ({ cpuMicros }) => cpuMicros.toFixed(1) },
    `Load from ${tool}.`,
  );
}

function suspendingTable() {
  const isPatch = ({ verb, name }) => verb === 'patch' && name !== RUNNING;
  const isSuspension = (call) => isPatch(call) && call.code === 200;
  const firstSeenAt = calls.find(
    ({ verb, resource }) => verb === 'list' && resource === 'deployments',
  ).startedAt;
  const times = calls.filter(isSuspension).map(({ endedAt }) => (endedAt - firstSeenAt) / 1000);
  const [first, last, bound] = [Math.min(...times), Math.max(...times), afterSeconds * 1.5];
  const count = (test) => (replica) => whole(madeBy(calls, replica).filter(test).length);
  return table(
    'Suspending them all at once',
    replicas,
    {
      Suspensions: count(isSuspension),
      'Refused patches': count((call) => isPatch(call) && !isSuspension(call)),
      Events: count(({ resource, code }) => resource === 'events' && code === 201),
    },
    `That was ${fine(between(calls, steady.to).length / times.length)} API calls for each object, ` +
      `at ${whole(times.length / (last - first))} objects a second. ` +
      `The first was suspended ${whole(first)} s after the gateways first listed them, and the last after ${whole(last)} s. ` +
      `The bounds are ${afterSeconds} s and ${whole(bound)} s, and ${whole(IDLE_OBJECTS - times.filter((time) => time <= bound).length)} objects were late.`,
  );
}
