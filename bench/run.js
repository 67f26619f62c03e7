// `npm run bench [-- --only small,bulk --proxies Sluice,Traefik --rounds N --seconds N --save]`
import { setTimeout as sleep } from 'node:timers/promises';
import { residentBytes } from '../test/support/processes.js';
import { fairness } from './fairness.js';
import { keystrokeDelays } from './keystroke.js';
import { download, echo, hammers, idleStreams, lineDelays, trickle, tunnel, wrk } from './load.js';
import { hardware, pinSelfToLoadCore, startBackend } from './machine.js';
import { callOf, MIB, POST_BYTES } from './payloads.js';
import { portForwards } from './port-forward.js';
import { preview } from './preview.js';
import { installedProxies, missingProxies, serverCertificate, startProxy } from './proxies.js';
import { fine, peerColumns, publish, rateColumns, saveChart, table, whole } from './report.js';
import { hammerInTurns, options, takeTurns } from './rounds.js';
import { startup } from './startup.js';
import { percentile } from './statistics.js';
import { sync } from './sync.js';
import { tokens } from './tokens.js';

const IDLE_STREAMS = 5000;

pinSelfToLoadCore();
const backend = await startBackend();
const names = installedProxies.filter(
  (name) => name === 'Sluice' || (options.proxies?.split(',').includes(name) ?? true),
);
const proxies = [];
for (const name of names) proxies.push(await startProxy(name, backend));
const [sluice] = proxies;

/** What a proxy adds to a delay, over reaching the backend directly. */
function delayTable(title, [direct, ...rows]) {
  const added = (key) => (row) => fine(row[key] - direct[key]);
  const note = `Directly, the median is ${fine(direct.p50)} ms and the p99 ${fine(direct.p99)} ms.`;
  return table(title, rows, { 'Added median ms': added('p50'), 'Added p99 ms': added('p99') }, note);
}

const workloads = {
  async small() {
    const { rows, note } = await hammerInTurns(proxies, () => [callOf(0, 'api/small')]);
    saveChart('Small GETs a second on one core; only Sluice checks anything', rows);
    const direct = await hammers[wrk ? 'wrk' : 'autocannon'](backend.url, [callOf(0, 'api/small')], 1);
    const alone = `With no proxy, the load and the backend reach ${whole(direct.count)} on their core.`;
    return table('Small GETs', rows, peerColumns(rows, 'Requests/s', 'request'), `${note} ${alone}`);
  },

  async tls() {
    const tls = serverCertificate();
    const secure = [];
    for (const name of names) secure.push(await startProxy(name, backend, { tls }));
    const { rows, note } = await hammerInTurns(secure, () => [callOf(0, 'api/small')]);
    await Promise.all(secure.map((proxy) => proxy.stop('SIGKILL')));
    return table('Small GETs over TLS', rows, peerColumns(rows, 'Requests/s', 'request'), note);
  },

  async post() {
    const { rows, note } = await hammerInTurns(proxies, () => [callOf(0, 'api/post')], POST_BYTES);
    return table('64 KiB POSTs', rows, rateColumns(rows, 'Requests/s', 'request'), note);
  },

  async bulk() {
    const rows = await takeTurns(proxies, download);
    return table('Bulk download', rows, rateColumns(rows, 'MiB/s', 'MiB'));
  },

  async websocket() {
    const rows = await takeTurns(
      proxies.filter(({ name }) => !name.endsWith('checks')),
      echo,
    );
    return table('WebSocket echo of 1 KiB', rows, peerColumns(rows, 'Round trips/s', 'round trip'));
  },

  async tunnel() {
    const ways = [
      { ...sluice, name: 'Tunnel', load: tunnel },
      { ...sluice, name: 'HTTP', load: download },
    ];
    const rows = await takeTurns(ways, (way, seconds) => way.load(way, seconds));
    return table('Download through Sluice’s tunnel', rows, rateColumns(rows, 'MiB/s', 'MiB'));
  },

  kubectl: () => portForwards(backend),

  tokens: () => tokens(backend),

  preview: () => preview(backend),

  async latency() {
    const rows = await takeTurns([backend, ...proxies], async ({ url }, seconds) => {
      const times = await trickle(url, callOf(0, 'api/small'), seconds);
      return { p50: percentile(times, 50), p99: percentile(times, 99) };
    });
    return delayTable('Latency at 200 requests a second', rows);
  },

  log: async () => delayTable('Delay of a log line', await takeTurns([backend, ...proxies], lineDelays)),

  keystroke: async () => delayTable('Echo of a keystroke in a terminal', await keystrokeDelays(backend)),

  async fairness() {
    const tables = [];
    for (const name of names.filter((name) => ['Sluice', 'baseline'].includes(name)))
      tables.push(await fairness(name, backend));
    return tables.join('\n');
  },

  async memory() {
    const rows = [];
    for (const name of names) {
      const proxy = await startProxy(name, backend, { instances: 1000 });
      await sleep(1000);
      const before = residentBytes(proxy.pid);
      const streams = await idleStreams(proxy, IDLE_STREAMS, 1000);
      await sleep(3000);
      rows.push({ name, before, each: (residentBytes(proxy.pid) - before) / IDLE_STREAMS });
      if (streams.some((stream) => stream.destroyed)) throw new Error(`${name} closed an idle stream`);
      await proxy.stop('SIGKILL');
    }
    const columns = {
      'KiB per stream': ({ each }) => whole(each / 1024),
      'MiB before': ({ before }) => whole(before / MIB),
    };
    return table(
      '5,000 idle streams',
      rows,
      columns,
      'Growth of a fresh process’s resident memory, once, over 1,000 instances and callers.',
    );
  },

  async instances() {
    const gateways = [];
    for (const count of [10_000, 1000, 10]) {
      const calls = Array.from({ length: count }, (_, index) => callOf(index, 'api/small'));
      gateways.push(
        Object.assign(await startProxy('Sluice', backend, { instances: count }), {
          name: whole(count),
          calls,
        }),
      );
    }
    const { rows, note } = await hammerInTurns(gateways, ({ calls }) => calls);
    const columns = {
      ...rateColumns(rows, 'Requests/s', 'request'),
      MiB: (row) => whole(residentBytes(gateways[rows.indexOf(row)].pid) / MIB),
    };
    const text = table('Active instances, each with its own caller', rows, columns, note);
    await Promise.all(gateways.map((gateway) => gateway.stop()));
    return text;
  },

  startup,
  sync,
};

const chosen = options.only?.split(',') ?? Object.keys(workloads);
if (!chosen.every((name) => Object.hasOwn(workloads, name)))
  throw new Error(`--only takes: ${Object.keys(workloads).join(', ')}`);
console.log(
  `${hardware}. Not installed: ${missingProxies.join(', ') || 'none'}. \\* marks a core that was not saturated.\n`,
);
for (const name of chosen) publish(name, await workloads[name]());
await sluice.stop();
process.exit(0);
