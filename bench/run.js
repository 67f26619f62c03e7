// `npm run bench [-- --headline --only small,bulk --proxies nginx,Traefik --rounds N --seconds N --save]`
import { setTimeout as sleep } from 'node:timers/promises';
import { residentBytes } from '../test/support/processes.js';
import { fairness } from './fairness.js';
import { files } from './files.js';
import { H2LOAD_NOTE, h2load, hammerHttp2, speaksHttp2 } from './http2.js';
import { instances } from './instances.js';
import { keystrokeDelays } from './keystroke.js';
import { delayTable, latency } from './latency.js';
import { download, echo, hammerName, hammers, idleStreams, lineDelays, tunnel } from './load.js';
import { hardware, pinSelfToLoadCore, startBackend } from './machine.js';
import { callOf, MIB, POST_BYTES } from './payloads.js';
import { portForwards } from './port-forward.js';
import { preview } from './preview.js';
import {
  allProxies,
  installedProxies,
  missingProxies,
  PEERS_WITH_CHECKS,
  serverCertificate,
  startProxy,
  withProxies,
} from './proxies.js';
import { peerColumns, publish, rateColumns, saveBlock, saveChart, table, whole } from './report.js';
import { hammerInTurns, options, takeTurns, WARM_UP_BURSTS } from './rounds.js';
import { ssh } from './ssh.js';
import { startup } from './startup.js';
import { HEADLINE_WORKLOADS, headline, headlineInWords, isInHeadline, otherTraffic } from './summaries.js';
import { sync } from './sync.js';
import { tokens } from './tokens.js';

const IDLE_STREAMS = 5000;
const SMALL_CALLS = [callOf(0, 'api/small')];
/** The peers with checks are set up for small GETs alone. */
const WORKLOADS_WITH_CHECKS = ['small', 'tls', 'http2'];

const asked = options.proxies?.split(',');
if (asked?.some((name) => !allProxies.includes(name)))
  throw new Error(`--proxies takes: ${allProxies.join(', ')}`);

function proxiesFor(workload) {
  return installedProxies.filter((name) => {
    if (name === 'Sluice') return true;
    if (PEERS_WITH_CHECKS.includes(name) && !WORKLOADS_WITH_CHECKS.includes(workload)) return false;
    if (asked) return asked.includes(name);
    return !options.headline || name === 'baseline' || isInHeadline(workload, name);
  });
}

pinSelfToLoadCore();
const backend = await startBackend();

/** A workload that gives its proxies to `measure`. */
const beside = (measure, settings) => (names) => withProxies(names, backend, settings, measure);

function rates(title, rows, note, [unit, per] = ['Requests/s', 'request']) {
  return { rows, text: table(title, rows, peerColumns(rows, unit, per), note) };
}

const overTls = { tls: serverCertificate() };

/** Each takes the names of its proxies. It gives its table, as `text` beside `rows` if a summary needs those. */
const workloads = {
  small: beside(async (proxies) => {
    const { rows, note } = await hammerInTurns(proxies, () => SMALL_CALLS);
    saveChart('Small GETs a second on one core', rows);
    const direct = await hammers[hammerName](backend.url, SMALL_CALLS, 1);
    const alone = `With no proxy, the load and the backend reach ${whole(direct.count)} on their core.`;
    return rates('Small GETs', rows, `${note} ${alone}`);
  }),

  tls: beside(async (proxies) => {
    const { rows, note } = await hammerInTurns(proxies, () => SMALL_CALLS);
    return rates('Small GETs over TLS', rows, note);
  }, overTls),

  http2: beside(async (proxies) => {
    const able = [];
    for (const proxy of proxies)
      if (proxy.name !== 'baseline' || (await speaksHttp2(proxy))) able.push(proxy);
    const rows = await takeTurns(able, hammerHttp2, { bursts: WARM_UP_BURSTS, seconds: 2 * options.seconds });
    return rates('Small GETs over HTTP/2 and TLS', rows, H2LOAD_NOTE);
  }, overTls),

  post: beside(async (proxies) => {
    const { rows, note } = await hammerInTurns(proxies, () => [callOf(0, 'api/post')], {
      bodyBytes: POST_BYTES,
    });
    return rates('64 KiB POSTs', rows, note);
  }),

  bulk: beside(async (proxies) =>
    rates('Bulk download', await takeTurns(proxies, download), '', ['MiB/s', 'MiB']),
  ),

  websocket: beside(async (proxies) => {
    const rows = await takeTurns(proxies, echo, { bursts: 4, seconds: 2 * options.seconds });
    return rates('WebSocket echo of 1 KiB', rows, '', ['Round trips/s', 'round trip']);
  }),

  tunnel: () =>
    withProxies(['Sluice'], backend, {}, async ([sluice]) => {
      const ways = [
        { ...sluice, name: 'Tunnel', load: tunnel },
        { ...sluice, name: 'HTTP', load: download },
      ];
      const rows = await takeTurns(ways, (way, seconds) => way.load(way, seconds));
      return table('Download through Sluice’s tunnel', rows, rateColumns(rows, 'MiB/s', 'MiB'));
    }),

  kubectl: () => portForwards(backend),

  tokens: () => tokens(backend),

  preview: () => preview(backend),

  latency: beside((proxies) => latency(backend, proxies)),

  log: beside(async (proxies) =>
    delayTable('Delay of a log line', await takeTurns([backend, ...proxies], lineDelays)),
  ),

  keystroke: async () => delayTable('Echo of a keystroke in a terminal', await keystrokeDelays(backend)),

  async fairness(names) {
    const tables = [];
    for (const name of names.filter((name) => ['Sluice', 'baseline'].includes(name)))
      tables.push(await fairness(name, backend));
    return tables.join('\n');
  },

  async memory(names) {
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
    const note = 'Growth of a fresh process’s resident memory, once, over 1,000 instances and callers.';
    return { rows, text: table('5,000 idle streams', rows, columns, note) };
  },

  instances: () => instances(options.headline ? [10_000, 10] : [10_000, 1000, 10]),

  startup,
  sync,
  files,
  ssh,
};

const chosen = options.only?.split(',') ?? (options.headline ? HEADLINE_WORKLOADS : Object.keys(workloads));
if (!chosen.every((name) => Object.hasOwn(workloads, name)))
  throw new Error(`--only takes: ${Object.keys(workloads).join(', ')}`);
const missing = [...missingProxies, ...(h2load ? [] : ['h2load, so http2 is left out'])];
console.log(
  `${hardware}. Not installed: ${missing.join(', ') || 'none'}. \\* marks a core that was not saturated.\n`,
);

const measured = {};
for (const name of chosen.filter((name) => name !== 'http2' || h2load)) {
  const result = await workloads[name](proxiesFor(name));
  measured[name] = result.rows;
  publish(name, result.text ?? result);
}
const other = otherTraffic(measured);
if (other) publish('other', other);
const ratios = headline(measured);
// A part of the ratios must not replace the whole on the page.
if (ratios.isWhole) {
  publish('headline', ratios.text);
  saveBlock('README.md', 'headline', headlineInWords(measured));
} else if (ratios.text) console.log(ratios.text);
process.exit(0);
