import { parseArgs } from 'node:util';
import { hammerName, hammers, wrk } from './load.js';
import { cpuSeconds } from './machine.js';
import { median } from './statistics.js';

const { values } = parseArgs({
  options: {
    headline: { type: 'boolean', default: false },
    instances: { type: 'string', default: '10000' },
    only: { type: 'string' },
    proxies: { type: 'string' },
    rounds: { type: 'string', default: '3' },
    seconds: { type: 'string', default: '1' },
    save: { type: 'boolean', default: false },
  },
});
export const options = { ...values, rounds: Number(values.rounds), seconds: Number(values.seconds) };
if (
  ![options.rounds, options.seconds].every((value) => Number.isInteger(value) && value >= 1 && value <= 60)
) {
  throw new Error('--rounds and --seconds must be whole numbers from 1 to 60');
}

export const SATURATED = 0.9;
/** Node takes this long to finish compiling. It comes in bursts, since the end of one runs code that the middle does not. */
export const WARM_UP_BURSTS = 7;

/** Adds to a load's result its rate, and what it cost in CPU: the subject, and any API server that shares its core. */
async function metered(subject, load, duration) {
  await subject.prepare?.();
  const apiSeconds = () => (subject.apiServerPid ? cpuSeconds(subject.apiServerPid) : 0);
  const [cpuBefore, apiBefore, startedAt] = [cpuSeconds(subject.pid), apiSeconds(), performance.now()];
  const result = await load(subject, duration);
  // A tool's own time leaves out its start, which is long when it has many calls to prepare.
  const seconds = result.seconds ?? (performance.now() - startedAt) / 1000;
  // What the load has left undone counts in its CPU, and must not fall into the next turn.
  await subject.settle?.();
  const [cpu, api] = [cpuSeconds(subject.pid) - cpuBefore, apiSeconds() - apiBefore];
  return {
    ...result,
    rate: result.count / seconds,
    busy: (cpu + api) / seconds,
    apiMicros: (api * 1e6) / result.count,
    cpuMicros: (cpu * 1e6) / result.count,
  };
}

/**
 * The subjects take short turns, so that a machine's slow spells hit all alike. Gives each one's median
 * figures, and `ratio`: the median, over the rounds, of the first one's rate to its own. `cpuRatio` is that for CPU.
 * A subject may `prepare` before each turn, and `settle` after it.
 */
export async function takeTurns(subjects, load, { bursts = 2, seconds = options.seconds } = {}) {
  for (const subject of subjects) {
    await subject.prepare?.();
    for (let left = subject.isPrecompiled ? 1 : bursts; left > 0; left--) await load(subject, 1);
    await subject.settle?.();
  }
  const results = subjects.map(() => []);
  for (let round = 0; round < options.rounds; round++) {
    for (const [index, subject] of subjects.entries())
      results[index].push(await metered(subject, load, seconds));
  }
  return mediansOf(subjects, results);
}

/** `results` has, for each subject, a result from each round. */
export function mediansOf(subjects, results) {
  return results.map((rounds, index) => ({
    name: subjects[index].name,
    rounds,
    ratio: median(rounds.map(({ rate }, round) => results[0][round].rate / rate)),
    cpuRatio: median(rounds.map(({ cpuMicros }, round) => results[0][round].cpuMicros / cpuMicros)),
    ...Object.fromEntries(
      Object.keys(rounds[0]).map((key) => [key, median(rounds.map((round) => round[key]))]),
    ),
  }));
}

/** With wrk or, where that is not installed, with autocannon, which is too slow to fill a fast proxy's core. */
export async function hammerInTurns(subjects, callsOf, { bodyBytes, seconds = 2 * options.seconds } = {}) {
  const load = (subject, seconds) => hammers[hammerName](subject.url, callsOf(subject), seconds, bodyBytes);
  // Turns are longer here: in a short one, the 64 requests that wait for their connection would be the p99.
  return {
    rows: await takeTurns(subjects, load, { bursts: WARM_UP_BURSTS, seconds }),
    note: `Load from ${hammerName}${wrk ? '' : '; install wrk'}.`,
  };
}
