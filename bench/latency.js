import { hammerName, hammers, trickle } from './load.js';
import { callOf } from './payloads.js';
import { fine, table, whole } from './report.js';
import { options, WARM_UP_BURSTS } from './rounds.js';
import { percentile } from './statistics.js';

const CALL = callOf(0, 'api/small');
const TURNS_A_ROUND = 10;
const TURN_SECONDS = 0.5;
/** A turn's first requests pay for its new connection, and are left out. */
const LEAD_IN = 4;

/** What a proxy adds to a delay, over reaching the backend directly. The first proxy is compared with the others. */
export function delayTable(title, [direct, ...proxies], more = '') {
  const added = proxies.map(({ name, p50, p99 }) => ({ name, p50: p50 - direct.p50, p99: p99 - direct.p99 }));
  const [first] = added;
  // Noise can put a proxy's delay below the direct one, and then a ratio means nothing.
  const ratio = (row, key) => (row[key] > 0 && first[key] > 0 ? first[key] / row[key] : Number.NaN);
  const rows = added.map((row) => ({ ...row, p50Ratio: ratio(row, 'p50'), p99Ratio: ratio(row, 'p99') }));
  const columns = {
    'Added median ms': ({ p50 }) => p50.toFixed(3),
    [`Median, ${first.name} ÷ this`]: ({ p50Ratio }) => fine(p50Ratio),
    'Added p99 ms': ({ p99 }) => p99.toFixed(3),
    [`p99, ${first.name} ÷ this`]: ({ p99Ratio }) => fine(p99Ratio),
  };
  const note = `Directly, the median is ${fine(direct.p50)} ms and the p99 ${fine(direct.p99)} ms.${more}`;
  return { rows, text: table(title, rows, columns, note) };
}

/** One turn has too few requests for a p99. So the turns are many and short, and their requests are taken together. */
export async function latency(backend, proxies) {
  for (const { url } of proxies)
    for (let left = WARM_UP_BURSTS; left > 0; left--) await hammers[hammerName](url, [CALL], 1);
  const subjects = [backend, ...proxies].map(({ name, url }) => ({ name, url, times: [] }));
  for (const { url } of subjects) await trickle(url, CALL, 1);
  for (let left = options.rounds * options.seconds * TURNS_A_ROUND; left > 0; left--) {
    for (const { url, times } of subjects)
      times.push(...(await trickle(url, CALL, TURN_SECONDS)).slice(LEAD_IN));
  }
  const rows = subjects.map(({ name, times }) => ({
    name,
    p50: percentile(times, 50),
    p99: percentile(times, 99),
  }));
  return delayTable(
    'Latency at 200 requests a second',
    rows,
    ` Each row is of ${whole(subjects[0].times.length)} requests.`,
  );
}
