// `npm run bench:scale [-- --instances N --rounds N --save]`: many active Instances on a real API server.
import { POD_IP, startSluiceCluster, stopAll } from '../test/support/cluster/cluster-world.js';
import { apiCalls, between, madeBy } from './api-calls.js';
import { wrk } from './load.js';
import { cpuSeconds, peakBytes, pinSelfToLoadCore, pinToLoadCore, startBackend } from './machine.js';
import { callOf, MIB } from './payloads.js';
import { fine, publish, rateColumns, table, whole } from './report.js';
import { mediansOf, options, WARM_UP_BURSTS } from './rounds.js';
import { answers, hammer, warmUp } from './scale-load.js';
import { addInstances, assertEnoughDescriptors, startReplica } from './scale-world.js';

const FEW = 10;
const CALLERS = 1000;
const WITHOUT_WATCH = 200;
const WATCHING = { kubernetes: { watch: true }, decisionSeconds: 60 };
/** The many get most of each round, since refreshes that fall due in the others' turn are paid for in theirs. */
const LONG_TURN = 9;
const SETTLE_SECONDS = 5;
const LONGEST_ACTIVITY_GAP_SECONDS = 300;

const instances = Number(options.instances);
if (!Number.isInteger(instances) || instances < FEW)
  throw new Error(`--instances must be a whole number, ${FEW} or more`);
if (!wrk) throw new Error('This benchmark needs wrk.');
assertEnoughDescriptors(instances);

const step = (text) => console.error(`${whole(process.uptime())} s: ${text}`);
const named = (prefix, length) => Array.from({ length }, (_, index) => `${prefix}-${index}`);
// The few have their own callers, so that the audit log tells their API calls apart.
const [manyCallers, fewCallers] = [named('caller', Math.min(CALLERS, instances)), named('few', FEW)];

const cluster = await startSluiceCluster([...manyCallers, ...fewCallers]);
const backend = await startBackend(POD_IP, { keepAliveSeconds: 60 });
step(`creating ${whole(instances)} instances`);
await addInstances(cluster, instances, backend);
pinSelfToLoadCore();
pinToLoadCore(backend.pid);

const watched = await measureWatching();
const unwatched = await measureWithoutWatch();
await stopAll(backend, cluster);
const calls = await apiCalls(cluster);
publish('scale', [gatewayTable(), apiTable(), ratesTable()].join('\n'));
process.exit(answers.wrong === 0 ? 0 : 1);

/** Always as long a list, so that wrk does the same work however many are active. */
function callsTo(active, callers) {
  return Array.from({ length: instances }, (_, index) => ({
    path: callOf(index % active, 'api/small').path,
    token: cluster.tokens[callers[(index % active) % callers.length]],
  }));
}

async function measureWatching() {
  step('starting the gateways');
  const many = await startReplica(cluster, 'sluice-many', WATCHING);
  const few = await startReplica(cluster, 'sluice-few', WATCHING);
  const [toMany, toFew] = [callsTo(instances, manyCallers), callsTo(FEW, fewCallers)];
  for (let left = WARM_UP_BURSTS; left > 0; left--) {
    await hammer(few, toFew, 1);
    await hammer(many, callsTo(FEW, manyCallers), 1);
  }
  step('warming up');
  await warmUp(many, toMany);
  const controlPlane = [cluster.apiServer.pid, cluster.etcd.pid];
  for (const pid of controlPlane) pinToLoadCore(pid);
  await hammer(many, toMany, SETTLE_SECONDS);

  step('measuring');
  const controlPlaneCpu = () => controlPlane.reduce((sum, pid) => sum + cpuSeconds(pid), 0);
  const [from, cpuBefore, results] = [Date.now(), controlPlaneCpu(), [[], []]];
  for (let round = 0; round < options.rounds; round++) {
    results[0].push(await hammer(many, toMany, LONG_TURN * options.seconds));
    results[1].push(await hammer(few, toFew, options.seconds));
  }
  const to = Date.now();
  const figures = {
    name: `${whole(instances)} with \`watch\``,
    active: instances,
    gateway: many,
    from,
    to,
    rows: mediansOf([{ name: whole(instances) }, { name: whole(FEW) }], results),
    controlPlaneBusy: ((controlPlaneCpu() - cpuBefore) * 1000) / (to - from),
    peakMiB: peakBytes(many.pid) / MIB,
    lapses: await many.metric('sluice_watch_lapses_total'),
  };
  await Promise.all([many, few].map(kill));
  return figures;
}

async function measureWithoutWatch() {
  step('measuring without watch');
  const active = Math.min(WITHOUT_WATCH, instances);
  const gateway = await startReplica(cluster, 'sluice-reads', { kubernetes: { watch: false } });
  const toAll = callsTo(active, manyCallers);
  await hammer(gateway, toAll, SETTLE_SECONDS);
  const from = Date.now();
  await hammer(gateway, toAll, Math.min(60, Math.round((watched.to - watched.from) / 1000)));
  const to = Date.now();
  await kill(gateway);
  return { name: `${whole(active)} without`, active, gateway, from, to };
}

/** A graceful stop would first write every instance's activity. */
function kill(gateway) {
  const warnings = gateway.logs().filter(({ error }) => error);
  if (warnings.length > 0) console.error(`${warnings.length} warnings, such as:`, warnings[0]);
  return gateway.stop('SIGKILL');
}

function gatewayTable() {
  return table(
    'Start and memory',
    [watched],
    {
      'Seconds to `/readyz`': ({ gateway }) => gateway.readySeconds.toFixed(1),
      'Seconds to live watches': ({ gateway }) => gateway.liveSeconds.toFixed(1),
      'Peak MiB': ({ peakMiB }) => whole(peakMiB),
      'Lapses of watches': ({ lapses }) => whole(lapses),
    },
    `Of ${whole(answers.all)} requests in the whole run, ${whole(answers.wrong)} failed or got a wrong answer.`,
  );
}

/** By verb and resource: the calls a second for each active instance. */
function apiRates({ gateway, active, from, to }) {
  const during = between(calls, from, to);
  const own = [...madeBy(during, gateway), ...during.filter(({ user }) => manyCallers.includes(user))];
  const each = 1000 / (to - from) / active;
  const rates = { 'activity writes': 0 };
  for (const { verb, resource } of own) {
    const kind = { patch: 'activity writes', watch: 'watches' }[verb] ?? `${verb} ${resource}`;
    rates[kind] = (rates[kind] ?? 0) + each;
  }
  // A run that is shorter than their gap can miss them all.
  rates['activity writes'] = Math.max(rates['activity writes'], 1 / LONGEST_ACTIVITY_GAP_SECONDS);
  return { ...rates, all: Object.values(rates).reduce((sum, rate) => sum + rate) };
}

function apiTable() {
  const runs = [watched, unwatched].map((run) => ({ ...run, rates: apiRates(run) }));
  const kinds = new Set(runs.flatMap(({ rates }) => Object.keys(rates)).filter((kind) => kind !== 'all'));
  const isWholeCycle = watched.to - watched.from >= WATCHING.decisionSeconds * 1000;
  const [long, short] = runs.map(({ from, to }) => whole((to - from) / 1000));
  return table(
    'API calls a second for each active instance',
    [...[...kinds].sort(), 'all'].map((name) => ({ name })),
    Object.fromEntries(runs.map(({ name, rates }) => [name, (kind) => (rates[kind.name] ?? 0).toFixed(4)])),
    `Over ${long} s with \`watch\`, from ${whole(manyCallers.length)} callers, and over ${short} s without.` +
      (isWholeCycle ? '' : ' That is too short to take in every refresh.'),
  );
}

function ratesTable() {
  const { rows, controlPlaneBusy } = watched;
  return table(
    'Small GETs, by the number of active instances',
    rows,
    rateColumns(rows, 'Requests/s', 'request'),
    `By the gateway's CPU time for a request, the ratio is ${fine(rows[1].cpuMicros / rows[0].cpuMicros)}. ` +
      `The API server and etcd took ${whole(controlPlaneBusy * 100)}% of the load's core.`,
  );
}
