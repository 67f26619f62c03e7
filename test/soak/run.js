// `npm run soak [-- --seconds N]`: mixed traffic through a gateway on a real API server, while things break.
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { startClusterWorld, startSluiceCluster } from '../support/cluster/cluster-world.js';
import { template } from '../support/gateway/manifests.js';
import { until } from '../support/processes.js';
import { callers } from './callers.js';
import { Tenant } from './tenant.js';

const WORKERS = 32;
const WARM_UP_SECONDS = 15;
const MAX_SECONDS = 3600;
/** The longest that anything may linger is a tunnel's last bytes, for a minute. */
const SETTLE_MS = 75_000;
/** Compiled code and grown tables, which the warm-up does not get to. */
const HEAP_SLACK_MIB = 4;
/** The gateway remembers two hashes for each of the last 50,000 commands, so as to record none twice. */
const FINISHED_COMMAND_MIB = 220 / 2 ** 20;
/** undici keeps one timer, and its own, from its first request on. */
const TIMER_SLACK = 1;

const seconds = Number(
  parseArgs({ options: { seconds: { type: 'string', default: '120' } } }).values.seconds,
);
if (!(seconds >= 30 && seconds <= MAX_SECONDS))
  throw new Error(`--seconds must be from 30 to ${MAX_SECONDS}`);

const violations = new Set();
const violation = (text) => violations.add(text);
const pick = (list) => list[randomInt(list.length)];

const cluster = await startSluiceCluster();
await cluster.apply([template('soak', { development: { idleTimeoutSeconds: 8 } })]);
const world = await startClusterWorld(
  cluster,
  { cacheSeconds: 2, recheckSeconds: 1, timeoutSeconds: 3 },
  {
    nodeArgs: ['--expose-gc', '--import', import.meta.resolve('./probe.js')],
    stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
  },
);
const { gateway } = world;
let expectingExit = false;
gateway.exited.then((code) => {
  if (expectingExit) return;
  console.error(`FAILED: the gateway exited with ${code}\n${gateway.stderr}`);
  process.exit(1);
});
const holdings = async () =>
  (await Promise.all([once(gateway.child, 'message'), gateway.child.send('?')]))[0][0];

const tenants = [];
for (const name of ['north', 'east', 'south', 'west'])
  tenants.push(world.own(await new Tenant(world, name, violation).start()));
const actions = callers(world, violation);

async function traffic(forSeconds) {
  const tally = Object.fromEntries(Object.keys(actions).map((name) => [name, {}]));
  const endAt = Date.now() + forSeconds * 1000;
  const work = async () => {
    while (Date.now() < endAt) {
      const name = pick(['get', 'get', 'get', 'post', ...Object.keys(actions)]);
      const result = await actions[name](pick(tenants)).catch((error) => error.status ?? 'cut');
      tally[name][result] = (tally[name][result] ?? 0) + 1;
      await sleep(randomInt(50));
    }
  };
  await Promise.all(Array.from({ length: WORKERS }, work));
  return tally;
}

async function faults(forSeconds) {
  const ofTenants = [
    ...['reset', 'hang up', 'stall', 'garbage'].map((mood) => (tenant) => tenant.misbehave(mood)),
    (tenant) => tenant.kill(),
    (tenant) => tenant.move(),
    (tenant) => tenant.rotate(),
  ];
  const ofApiServer = [
    async () => {
      cluster.apiServer.child.kill('SIGSTOP');
      await sleep(8000);
      cluster.apiServer.child.kill('SIGCONT');
    },
    () => cluster.apiServer.stop('SIGKILL').then(cluster.startApiServer),
  ];
  const startedAt = Date.now();
  const progress = () => (Date.now() - startedAt) / (forSeconds * 1000);
  let count = 0;
  for (; progress() < 1 || ofApiServer.length > 0; count++) {
    const isDue = count >= ofTenants.length && progress() > 0.9 - 0.3 * ofApiServer.length;
    if (isDue && ofApiServer.length > 0) await ofApiServer.shift()();
    await ofTenants[count % ofTenants.length](pick(tenants));
    await sleep(300);
  }
  return count;
}

const start = await holdings();
await traffic(WARM_UP_SECONDS);
await sleep(3000);
start.heapMiB = (await holdings()).heapMiB;

const [tally, faultCount] = await Promise.all([traffic(seconds), faults(seconds)]);
console.log(`${seconds} s, ${faultCount} workload faults, one API server freeze and one restart`);
console.table(tally);

for (const [name, act] of Object.entries(actions)) {
  if (!tally[name].ok) violation(`no "${name}" succeeded`);
  for (const tenant of tenants) {
    const works = async () => (await act(tenant).catch(() => {})) === 'ok';
    await until(works, 15_000).catch(() => violation(`"${name}" on ${tenant.name} has not recovered`));
  }
}

const commandsMiB = Math.min(tally.exec.ok, 50_000) * FINISHED_COMMAND_MIB;
let end;
const isBack = async () => {
  await sleep(1000);
  end = await holdings();
  return (
    end.sockets <= start.sockets &&
    end.timers <= start.timers + TIMER_SLACK &&
    end.heapMiB <= start.heapMiB + HEAP_SLACK_MIB + commandsMiB
  );
};
await until(isBack, SETTLE_MS).catch(() =>
  violation(
    `sockets, timers or heap are not back at their starting level. The timers are:\n${end.timerNames.join('\n')}`,
  ),
);
console.table({ start, end }, ['sockets', 'timers', 'heapMiB']);
if ((await gateway.metric('sluice_open_requests')) !== 0) violation('requests are still counted as open');
if ((await gateway.metric('sluice_requests_total', 'code="500"')) !== 0)
  violation('the gateway had internal errors');

expectingExit = true;
await world.stop().catch((error) => violation(error.message));
await cluster.stop();
if (gateway.stderr) violation(`the gateway wrote to stderr: ${gateway.stderr}`);
console.log(
  violations.size > 0
    ? `FAILED:\n${[...violations].join('\n')}`
    : 'Passed, with no token in any log or refusal.',
);
process.exit(violations.size > 0 ? 1 : 0);
