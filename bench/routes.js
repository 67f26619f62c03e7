// The direct route beside the one through the API server, on one gateway with the chart's defaults.
import { CHART_NAMESPACE } from '../test/support/cluster/chart.js';
import { aggregate, startClusterWorld } from '../test/support/cluster/cluster-world.js';
import { grant } from '../test/support/cluster/rbac.js';
import { startGateway } from '../test/support/gateway/gateway.js';
import { RULES } from '../test/support/gateway/manifests.js';
import { TOKEN_REQUESTS } from '../test/support/gateway/tokens.js';
import { send } from '../test/support/net/http.js';
import { until } from '../test/support/processes.js';
import { download } from './load.js';
import { onProxyCore, pinToProxyCore } from './machine.js';
import { fine, publish, rateColumns, saveBlock, table, whole } from './report.js';
import { hammerInTurns, takeTurns } from './rounds.js';
import { median } from './statistics.js';

const INSTANCE = '/apis/subresources.sluice.dev/v1alpha1/instances/app-0';
const CALLER = { apiGroups: ['subresources.sluice.dev'], resources: ['*'], verbs: ['*'] };

/** A ServiceAccount's own token, and the Sluice token that the API server gets it. */
async function signIn(cluster) {
  const accounts = `/api/v1/namespaces/${CHART_NAMESPACE}/serviceaccounts`;
  await cluster.mustCall('POST', accounts, { metadata: { name: 'ci-job' } });
  const user = `system:serviceaccount:${CHART_NAMESPACE}:ci-job`;
  await cluster.apply(grant(user, [...RULES.reader, CALLER], { name: 'ci-job' }));
  const own = (await cluster.mustCall('POST', `${accounts}/ci-job/token`, { spec: {} })).status.token;
  const request = {
    method: 'POST',
    body: { spec: { expirationSeconds: 3600 } },
    token: own,
    ca: cluster.ca.cert,
  };
  const sealed = await until(
    async () => (await send(cluster.url, TOKEN_REQUESTS, request)).json?.status?.token,
  );
  return { own, sealed };
}

/** Another build, with the gateway's account and certificate. The last release knows none of the settings for tokens. */
function startBaseline({ chart }) {
  const { tokens, identitySeconds, publicUrl, publicCaFile, ...settings } = chart.settings;
  return startGateway(settings, { launcher: onProxyCore, cli: process.env.BENCH_BASELINE });
}

/** An API group has one APIService, so two builds take turns behind it. */
async function leadTo(gateway, { cluster, gateway: { chart } }, token) {
  const apiService = chart.find('APIService');
  apiService.spec.service.port = gateway.port;
  await cluster.apply([apiService]);
  const served = () => gateway.metric('sluice_requests_total', 'type="http"');
  const before = await served();
  await until(async () => {
    const { status } = await send(cluster.url, `${INSTANCE}/api/small`, { token, ca: cluster.ca.cert });
    return status === 200 && (await served()) > before;
  });
}

function besideBaseline(ours, theirs) {
  const ratio = (of) => fine(median(ours.rounds.map((round, index) => of(round) / of(theirs.rounds[index]))));
  const cpu = ratio(({ cpuMicros, apiMicros }) => cpuMicros + apiMicros);
  return `Through the API server, Sluice ÷ the baseline is ${ratio(({ rate }) => rate)} by rate, and ${cpu} by the CPU of gateway and API server together.`;
}

const columnsOf = (rows, unit, per) => ({
  ...rateColumns(rows, unit, per),
  [`API server’s CPU µs per ${per}`]: ({ apiMicros }) => whole(apiMicros),
});

export async function bothRoutes(cluster, backend) {
  const settings = { aggregation: true, kubernetes: { watch: true } };
  const world = await startClusterWorld(cluster, settings, { launcher: onProxyCore });
  const { gateway } = world;
  await world.add({ name: 'app-0', backends: [backend] });
  await cluster.apply(['PriorityLevelConfiguration', 'FlowSchema'].map(gateway.chart.find));
  await aggregate(world);
  const { own, sealed } = await signIn(cluster);
  pinToProxyCore(cluster.apiServer.pid);

  const way = (name, url, token, target = gateway) => ({
    name,
    url,
    token,
    prepare: url === cluster.url ? () => leadTo(target, world, token) : undefined,
    // A load may leave hundreds of the API server's new connections in the gateway's queue. This one waits behind them.
    settle: () => send(target.url, '/', { agent: false, rejectUnauthorized: false }),
    pid: target.pid,
    apiServerPid: cluster.apiServer.pid,
  });
  const direct = way('Direct', gateway.url, sealed);
  const relayed = way('Through the API server', cluster.url, own);
  const ways = [direct, way('Direct, with the Kubernetes token', gateway.url, own), relayed];
  const baseline = process.env.BENCH_BASELINE && (await startBaseline(gateway));
  if (baseline) ways.push(way('Through the API server, to the baseline', cluster.url, own, baseline));
  const { rows: small, note } = await hammerInTurns(ways, ({ token }) => [
    { path: `${INSTANCE}/api/small`, token },
  ]);
  const bulk = await takeTurns([direct, ...ways.slice(2)], ({ url, token }, seconds) =>
    download({ url }, seconds, { path: `${INSTANCE}/api/bulk`, token }),
  );
  if (baseline) await baseline.stop('SIGKILL');
  await world.stop();

  const lengths = `The Kubernetes token has ${whole(own.length)} characters, and the Sluice token ${whole(sealed.length)}.`;
  const tables = [
    table('Small GETs on each route', small, columnsOf(small, 'Requests/s', 'request'), `${note} ${lengths}`),
    ...(baseline ? [`${besideBaseline(...small.slice(-2))}\n`] : []),
    table('A download on each route', bulk, columnsOf(bulk, 'MiB/s', 'MiB')),
  ];
  publish('routes', tables.join('\n'));
  const summary = bulk.slice(0, 2).map(({ name, rate }) => {
    const { rate: requests, apiMicros } = small.find((row) => row.name === name);
    return `| ${name} | ${whole(requests)} | ${whole(rate)} | ${fine(apiMicros / 1000)} |`;
  });
  const head = [
    '| Route | Small GETs a second | Download, MiB/s | API server’s CPU ms for each GET |',
    '| --- | --: | --: | --: |',
  ];
  saveBlock('README.md', 'routes', `${[...head, ...summary].join('\n')}\n`);
}
