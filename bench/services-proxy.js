// Sluice on a real API server, beside `services/proxy`, and what it costs that server.
import { setTimeout as sleep } from 'node:timers/promises';
import { startClusterWorld } from '../test/support/cluster/cluster-world.js';
import { grant } from '../test/support/cluster/rbac.js';
import { certificate } from '../test/support/net/certificates.js';
import { residentBytes, write } from '../test/support/processes.js';
import { hammers, trickle, wrk } from './load.js';
import { onProxyCore, pinToProxyCore } from './machine.js';
import { callOf, MIB } from './payloads.js';
import { fine, publish, rateColumns, table, whole } from './report.js';
import { hammerInTurns } from './rounds.js';
import { median, percentile } from './statistics.js';

const ACTIVE_INSTANCES = 200;
const STEADY_SECONDS = 60;

export async function besideServicesProxy(cluster, backend) {
  await cluster.apply(
    grant('reader', [{ apiGroups: [''], resources: ['services/proxy'], verbs: ['get'] }], { name: 'proxy' }),
  );
  const world = await startClusterWorld(cluster, {}, { launcher: onProxyCore });
  for (let index = 0; index < ACTIVE_INSTANCES; index++)
    await world.add({ name: `app-${index}`, backends: [backend] });
  // Sluice shares its core with the API server that it asks.
  pinToProxyCore(cluster.apiServer.pid);
  const idleMiB = residentBytes(world.gateway.pid) / MIB;

  const pair = certificate('gateway', { issuer: cluster.ca, names: ['127.0.0.1'] });
  const tls = {
    certFile: write(cluster.folder, 'gateway.crt', pair.cert),
    keyFile: write(cluster.folder, 'gateway.key', pair.key),
  };
  const secure = await world.addGateway({ listen: { port: 0, tls } }, { launcher: onProxyCore });

  const token = cluster.tokens.reader;
  const callTo = (index) => ({ ...callOf(index, 'api/small'), token });
  const subjects = [
    { ...world.gateway, name: 'Sluice', call: callTo(0) },
    { ...secure, name: 'Sluice over TLS', call: callTo(0) },
    {
      name: '`services/proxy`',
      pid: cluster.apiServer.pid,
      url: cluster.url,
      call: { path: '/api/v1/namespaces/sluice-app-0/services/app-0:http/proxy/small', token },
    },
  ];
  const { rows, note } = await hammerInTurns(subjects, ({ call }) => [call]);
  const served =
    (await world.gateway.metric('sluice_requests_total')) + (await secure.metric('sluice_requests_total'));
  const calls = cluster.gatewayCalls().length;
  const cost = `Sluice made ${calls} API calls for ${whole(served)} requests, or ${(calls / served).toPrecision(2)} each.`;
  const sections = [
    table(
      'Small GETs on a cluster',
      rows,
      rateColumns(rows, 'Requests/s', 'request'),
      `${note} ${cost} Idle, it holds ${whole(idleMiB)} MiB.`,
    ),
  ];

  // Whether a refresh shows: the p99 of each second, over four lifetimes of the cache.
  const { gateway } = world;
  const waits = () => gateway.metric('sluice_cache_misses_total', 'cache="plan"');
  await trickle(gateway.url, callTo(0), 1);
  const waitsBefore = await waits();
  const times = await trickle(gateway.url, callTo(0), 20);
  const bySecond = Array.from({ length: 20 }, (_, second) =>
    percentile(times.slice(second * 200, (second + 1) * 200), 99),
  );
  sections.push(
    `Over 20 s at 200 requests a second, ${(await waits()) - waitsBefore} waited for a lookup. The p99 of the median second was ` +
      `${fine(median(bySecond))} ms, and of the worst ${fine(Math.max(...bySecond))} ms.\n`,
  );

  // Long enough to take in the lookups that last a minute, and two writes of activity.
  const everyInstance = Array.from({ length: ACTIVE_INSTANCES }, (_, index) => callTo(index));
  for (const { path } of everyInstance) await world.send(path, { token });
  await sleep(100);
  const callsBefore = cluster.gatewayCalls().length;
  await hammers[wrk ? 'wrk' : 'autocannon'](gateway.url, everyInstance, STEADY_SECONDS);
  const perInstance = (cluster.gatewayCalls().length - callsBefore) / ACTIVE_INSTANCES / STEADY_SECONDS;
  sections.push(
    `With ${ACTIVE_INSTANCES} instances under full load for ${STEADY_SECONDS} s, each cost ${fine(perInstance)} API calls a second.\n`,
  );

  publish('cluster', sections.join('\n'));
  await world.stop();
}
