// The direct route beside the one through the API server, on one gateway with the chart's defaults.
import { CHART_NAMESPACE } from '../test/support/cluster/chart.js';
import { aggregate, startClusterWorld } from '../test/support/cluster/cluster-world.js';
import { grant } from '../test/support/cluster/rbac.js';
import { RULES } from '../test/support/gateway/manifests.js';
import { TOKEN_REQUESTS } from '../test/support/gateway/tokens.js';
import { send } from '../test/support/net/http.js';
import { until } from '../test/support/processes.js';
import { download } from './load.js';
import { onProxyCore, pinToProxyCore } from './machine.js';
import { fine, publish, rateColumns, saveBlock, table, whole } from './report.js';
import { hammerInTurns, takeTurns } from './rounds.js';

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

  // A load leaves hundreds of the API server's new connections in the gateway's queue. This one waits behind them.
  const settle = () => send(gateway.url, '/', { agent: false, rejectUnauthorized: false });
  const way = (name, url, token) => ({
    name,
    url,
    token,
    settle,
    pid: gateway.pid,
    apiServerPid: cluster.apiServer.pid,
  });
  const direct = way('Direct', gateway.url, sealed);
  const relayed = way('Through the API server', cluster.url, own);
  const ways = [direct, way('Direct, with the Kubernetes token', gateway.url, own), relayed];
  const { rows: small, note } = await hammerInTurns(ways, ({ token }) => [
    { path: `${INSTANCE}/api/small`, token },
  ]);
  const bulk = await takeTurns([direct, relayed], ({ url, token }, seconds) =>
    download({ url }, seconds, { path: `${INSTANCE}/api/bulk`, token }),
  );
  await world.stop();

  const lengths = `The Kubernetes token has ${whole(own.length)} characters, and the Sluice token ${whole(sealed.length)}.`;
  const tables = [
    table('Small GETs on each route', small, columnsOf(small, 'Requests/s', 'request'), `${note} ${lengths}`),
    table('A download on each route', bulk, columnsOf(bulk, 'MiB/s', 'MiB')),
  ];
  publish('routes', tables.join('\n'));
  const summary = bulk.map(({ name, rate }) => {
    const { rate: requests, apiMicros } = small.find((row) => row.name === name);
    return `| ${name} | ${whole(requests)} | ${whole(rate)} | ${fine(apiMicros / 1000)} |`;
  });
  const head = [
    '| Route | Small GETs a second | Download, MiB/s | API server’s CPU ms for each GET |',
    '| --- | --: | --: | --: |',
  ];
  saveBlock('README.md', 'routes', `${[...head, ...summary].join('\n')}\n`);
}
