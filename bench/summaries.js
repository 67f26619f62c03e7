// Tables that draw on several workloads. `measured` has the rows of each one that ran.
import { fine, marked, table, whole } from './report.js';

/** What is measured, its workload, the row that it is divided by, and the figure. */
const HEADLINE = [
  ['Rate of small GETs ÷ nginx with checks', 'small', 'nginx with checks', 'ratio'],
  ['Rate of small GETs ÷ HAProxy with checks', 'small', 'HAProxy with checks', 'ratio'],
  ['CPU for a small GET ÷ nginx with checks', 'small', 'nginx with checks', 'cpuRatio'],
  ['CPU for a small GET ÷ nginx with no checks', 'small', 'nginx', 'cpuRatio'],
  ['Rate over TLS ÷ nginx with checks', 'tls', 'nginx with checks', 'ratio'],
  ['Rate over TLS ÷ HAProxy with checks', 'tls', 'HAProxy with checks', 'ratio'],
  ['Rate over HTTP/2 and TLS ÷ Traefik', 'http2', 'Traefik', 'ratio'],
  ['CPU for a WebSocket round trip ÷ Traefik', 'websocket', 'Traefik', 'cpuRatio'],
  ['Added median latency ÷ Traefik', 'latency', 'Traefik', 'p50Ratio'],
  ['Added p99 latency ÷ Traefik', 'latency', 'Traefik', 'p99Ratio'],
  ['Rate with 10,000 active instances ÷ with 10', 'instances', '10', 'ratio'],
].map(([name, workload, peer, key]) => ({ name, workload, peer, key }));

export const HEADLINE_WORKLOADS = [...new Set(HEADLINE.map(({ workload }) => workload))];

export const isInHeadline = (workload, peer) =>
  HEADLINE.some((row) => row.workload === workload && row.peer === peer);

/** The ratios that this run has, and whether that is all of them. */
export function headline(measured) {
  const rows = HEADLINE.flatMap(({ name, workload, peer, key }) => {
    const row = measured[workload]?.find(({ name }) => name === peer);
    if (!row) return [];
    const busy = key === 'ratio' ? Math.min(row.busy, measured[workload][0].busy) : 1;
    return { name, ratio: marked(fine(row[key]), { busy }), better: key === 'ratio' ? 'Higher' : 'Lower' };
  });
  const columns = { Sluice: ({ ratio }) => ratio, Better: ({ better }) => better };
  return {
    text: rows.length > 0 && table('Ratios', rows, columns),
    isWhole: rows.length === HEADLINE.length,
  };
}

/** The same in short, for the README. */
export function headlineInWords({ small, http2 }) {
  const times = (rows, peer) => fine(rows.find(({ name }) => name === peer).ratio);
  return `- It serves small GETs at ${times(small, 'nginx with checks')} times the rate of nginx with like checks, and ${times(small, 'HAProxy with checks')} times that of HAProxy with them.
- Over HTTP/2 and TLS, it has ${times(http2, 'Traefik')} times the rate of Traefik with no checks.\n`;
}

const rate = (row) => marked(whole(row.rate), row);
const OTHER_TRAFFIC = [
  { name: '64 KiB POSTs a second', workload: 'post', cell: rate },
  { name: 'Download, MiB/s', workload: 'bulk', cell: rate },
  { name: 'KiB for an idle stream', workload: 'memory', cell: ({ each }) => whole(each / 1024) },
];

/** Nothing, unless all three ran. */
export function otherTraffic(measured) {
  if (!OTHER_TRAFFIC.every(({ workload }) => measured[workload])) return undefined;
  const columns = measured.post.map(({ name }, index) => [
    name,
    ({ workload, cell }) => cell(measured[workload][index]),
  ]);
  return table('Other traffic', OTHER_TRAFFIC, Object.fromEntries(columns));
}
