// `bench/pods.js [--only proxy,namespaces --rounds N --seconds N --save]`: workloads as they are, on a real API server.
import { setTimeout as sleep } from 'node:timers/promises';
import { startCluster } from '../test/support/cluster/cluster.js';
import { POD_IP, stopAll } from '../test/support/cluster/cluster-world.js';
import { send } from '../test/support/net/http.js';
import { cpuSeconds, pinSelfToLoadCore, pinToLoadCore, startBackend } from './machine.js';
import { addWorkloads, apiConnections, proxyCall, startWithValues, TENANT } from './pods-world.js';
import { fine, publish, rateColumns, table, whole } from './report.js';
import { hammerInTurns, options } from './rounds.js';

const NAMESPACES = Array.from({ length: 200 }, (_, index) => `team-${index}`);
/** For the gateway's start, and for the connections that it opened then to close. */
const SETTLE_SECONDS = 35;
/** The longest that an unused namespace is watched, and then that an unused connection is kept. */
const LET_GO_SECONDS = 120 + 35;

const cluster = await startCluster([TENANT]);
pinSelfToLoadCore();
const backend = await startBackend(POD_IP);
await addWorkloads(cluster, NAMESPACES, backend);
for (const { pid } of [cluster.apiServer, cluster.etcd]) pinToLoadCore(pid);

for (const [name, measure] of Object.entries({ proxy: measureProxy, namespaces: measureNamespaces }))
  if (options.only?.split(',').includes(name) !== false) publish(`pods-${name}`, await measure());
await stopAll(backend, cluster);
process.exit(0);

async function callOnce({ url }, { path, token }) {
  const { status, text } = await send(url, path, { token });
  if (status !== 200) throw new Error(`${path}: ${status} ${text}`);
}

/** One gateway serves both, from the same backend. */
async function measureProxy() {
  const [withService, without] = NAMESPACES;
  const gateway = await startWithValues(cluster, 'sluice-proxy', 'with-agent.yaml', [withService, without]);
  const subjects = [
    { ...gateway, name: 'By `pods`', call: proxyCall(cluster, without) },
    { ...gateway, name: 'By a Service', call: proxyCall(cluster, withService) },
  ];
  for (const { call } of subjects) await callOnce(gateway, call);
  const { rows, note } = await hammerInTurns(subjects, ({ call }) => [call]);
  if (!(await gateway.metric('sluice_cache_misses_total', 'cache="endpointslices"')))
    throw new Error('No call went by a Service.');
  await gateway.stop();
  return table('Small GETs through `proxy`', rows, rateColumns(rows, 'Requests/s', 'request'), note);
}

async function measureNamespaces() {
  const gateway = await startWithValues(cluster, 'sluice-idle', 'values.yaml', NAMESPACES);
  const seconds = 10 * options.rounds * options.seconds;
  const apiCalls = () => gateway.metric('sluice_api_calls_total');
  async function cost(name) {
    const [calls, cpu, startedAt] = [await apiCalls(), cpuSeconds(gateway.pid), performance.now()];
    await sleep(seconds * 1000);
    const elapsed = (performance.now() - startedAt) / 1000;
    const busy = (cpuSeconds(gateway.pid) - cpu) / elapsed;
    const connections = apiConnections(gateway.pid, cluster);
    return { name, busy, connections, calls: ((await apiCalls()) - calls) / elapsed };
  }

  await sleep(SETTLE_SECONDS * 1000);
  const rows = [await cost('Before any call')];
  for (const namespace of NAMESPACES) await callOnce(gateway, proxyCall(cluster, namespace));
  const calledAt = performance.now();
  rows.push(await cost('Just after a call to each'));
  await sleep(Math.max(0, calledAt + LET_GO_SECONDS * 1000 - performance.now()));
  rows.push(await cost('Once they are let go of'));
  await gateway.stop();
  return table(
    `A replica with ${NAMESPACES.length} bound namespaces`,
    rows,
    {
      '% of a core': ({ busy }) => fine(busy * 100),
      'API connections': ({ connections }) => whole(connections),
      'API calls a second': ({ calls }) => fine(calls),
    },
    `Each row is over ${seconds} s.`,
  );
}
