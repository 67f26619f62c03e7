import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { injectClock, systemClock } from '../../../dist/support/clock.js';
import {
  beginLog,
  container,
  cutAfter,
  logText,
  pod,
  refuse,
  startScriptedPods,
} from '../../support/gateway/scripted-pods.js';

injectClock({ ...systemClock, sleep: async () => {} });
afterAll(() => injectClock(systemClock));

const SECOND = 1e9;
const line = fc.record({
  after: fc.constantFrom(0, 0, 0, 1, 0.3 * SECOND, SECOND, 15 * SECOND),
  // As when stderr's line is stamped before stdout's, and written after it.
  early: fc.constantFrom(0, 0, 0, 1, 2 * SECOND),
  text: fc.constantFrom('', 'same', 'same', 'é€', '2023-11-14T22:13:20Z own', '42', 'long'.repeat(20_000)),
});
const lines = fc.array(line, { maxLength: 6 });
/** What happens before one call for the log, and how its answer ends. */
const step = fc.record({
  lines,
  change: fc.constantFrom('none', 'none', 'none', 'restart', 'unlisted restart', 'replace'),
  ending: fc.constantFrom('cut', 'cut', 'seems to end', 'refused'),
  at: fc.integer({ min: 0, max: 120 }),
});

/** Plays the steps. The container is then done. Gives what a reader must get, and what it got. */
async function play(first, steps, tailLines, history = 0) {
  const gateway = await startScriptedPods();
  let [now, podNumber, restarts, output, ending] = [0, 0, 0, Buffer.alloc(0), undefined];
  let [previous, current, expected, earlierBytes] = [undefined, [], [], 0];
  const write = (added) => {
    for (const { after, early, text } of added) {
      now += after;
      current.push([now - early, `${text}\n`]);
      expected.push(`${text}\n`);
    }
  };
  const list = (finished) => {
    gateway.index.pods = [pod(podNumber, [container('app', { restarts, finished })])];
  };
  // Kubernetes keeps only one earlier run, and nothing of a Pod that is gone.
  const apply = ({ change }) => {
    const written = Buffer.byteLength(expected.join(''));
    const hasSeenRun = output.length > earlierBytes;
    if (change === 'replace' && output.length === written)
      [podNumber, restarts, previous] = [podNumber + 1, 0];
    else if (change === 'restart' && (hasSeenRun || (!previous && !podNumber)))
      [restarts, previous] = [restarts + 1, current];
    else if (change === 'unlisted restart' && hasSeenRun) [restarts, previous] = [restarts + 1, current];
    else return;
    [current, earlierBytes, now] = [[], written, now + 3 * SECOND];
    if (change !== 'unlisted restart') list();
  };
  write(Array.from({ length: history }, () => ({ after: SECOND, early: 0, text: 'old' })));
  write(first);
  list();
  if (tailLines !== undefined) expected = expected.slice(Math.max(0, expected.length - tailLines));

  const script = [...steps];
  gateway.onCall = (request, response, query) => {
    const isFirst = gateway.calls.length === 1;
    const isPlacingTail = !query.has('follow') && !query.has('previous');
    const next = script.shift();
    if (!next) list(true);
    else if (!isPlacingTail) {
      if (!isFirst) apply(next);
      write(next.lines);
    }
    // No reader can tell a whole log from one that seems to end at the same place again and again.
    const maySeemToEnd = !isPlacingTail && ending !== 'seems to end';
    ending = next?.ending === 'seems to end' && !maySeemToEnd ? 'cut' : next?.ending;
    if (ending === 'refused' && !isFirst) return refuse(response, 503, 'relay', 'try again');
    if (![undefined, `id-${podNumber}`].includes(request.headers['sluice-replica']))
      return refuse(response, 404, 'confine', 'no such replica');
    if (query.has('previous') && !previous) return refuse(response, 400, 'relay', 'no previous run');
    const text = Buffer.from(logText(query.has('previous') ? previous : current, query));
    beginLog(response, podNumber);
    if (!next) return response.end(text);
    const part = text.subarray(0, (text.length * next.at) / 100);
    return ending === 'seems to end' ? response.end(part) : cutAfter(response, part);
  };
  try {
    for await (const chunk of gateway.client.logs({ name: 'shop' }, { follow: true, tailLines }))
      output = Buffer.concat([output, chunk]);
  } finally {
    gateway.stop();
  }
  const short = (text) => text.replaceAll('long'.repeat(20_000), '<long>');
  return [short(`${output}`), short(expected.join(''))];
}

function check(steps, history, numRuns) {
  const tail = fc.constantFrom(undefined, undefined, 0, 1, 3);
  const property = fc.asyncProperty(lines, steps, tail, history, async (...scenario) => {
    const [output, expected] = await play(...scenario);
    expect(output).toBe(expected);
  });
  return fc.assert(property, { seed: 20_261_231, numRuns });
}

test('a followed log has each line once and in order, wherever it is cut', async () => {
  await check(fc.array(step, { maxLength: 12 }), fc.constantFrom(0, 0, 0, 1100), 150);
});

test("the same holds when the node's clock is set back, and when a cut misses a thousand lines", async () => {
  const burst = fc.constant(Array.from({ length: 1100 }, () => ({ after: 1, early: 0, text: 'burst' })));
  const setBack = lines.map((each) => [{ after: -60 * SECOND + 7, early: 0, text: 'set back' }, ...each]);
  const unchanged = fc
    .tuple(step, fc.oneof(lines, setBack, burst))
    .map(([given, added]) => ({ ...given, lines: added, change: 'none' }));
  await check(fc.array(unchanged, { maxLength: 6 }), fc.constantFrom(0, 1100), 40);
});
