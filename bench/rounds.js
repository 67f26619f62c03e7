import { parseArgs } from 'node:util';
import { hammers, wrk } from './load.js';
import { cpuSeconds } from './machine.js';
import { median } from './statistics.js';

const { values } = parseArgs({
  options: {
    only: { type: 'string' },
    proxies: { type: 'string' },
    rounds: { type: 'string', default: '5' },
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
const WARM_UP_BURSTS = 10;

/** Adds to a load's result its rate, and what it cost the subject in CPU. */
async function metered(subject, load, duration) {
  const [cpuBefore, startedAt] = [cpuSeconds(subject.pid), performance.now()];
  const result = await load(subject, duration);
  const [cpu, seconds] = [cpuSeconds(subject.pid) - cpuBefore, (performance.now() - startedAt) / 1000];
  return {
    ...result,
    rate: result.count / seconds,
    busy: cpu / seconds,
    cpuMicros: (cpu * 1e6) / result.count,
  };
}

/**
 * The subjects take short turns, so that a machine's slow spells hit all alike. Gives each one's median
 * figures, and `ratio`: the median, over the rounds, of the first one's rate to its own.
 */
export async function takeTurns(subjects, load, { warmUpSeconds = 2, seconds = options.seconds } = {}) {
  for (const subject of subjects) await load(subject, warmUpSeconds);
  const results = subjects.map(() => []);
  for (let round = 0; round < options.rounds; round++) {
    for (const [index, subject] of subjects.entries()) {
      const result = await metered(subject, load, seconds);
      results[index].push({ ...result, ratio: (results[0][round] ?? result).rate / result.rate });
    }
  }
  return results.map((rounds, index) => ({
    name: subjects[index].name,
    ...Object.fromEntries(
      Object.keys(rounds[0]).map((key) => [key, median(rounds.map((round) => round[key]))]),
    ),
  }));
}

/** With autocannon or, if that leaves a subject's core idle, with wrk for all of them alike. */
export async function hammerInTurns(subjects, callsOf, bodyBytes) {
  const load = (tool) => (subject, seconds) =>
    hammers[tool](subject.url, callsOf(subject), seconds, bodyBytes);
  const idle = [];
  for (const subject of subjects) {
    for (let burst = 0; burst < WARM_UP_BURSTS; burst++) await load(wrk ? 'wrk' : 'autocannon')(subject, 1);
    if ((await metered(subject, load('autocannon'), 2)).busy < SATURATED) idle.push(subject.name);
  }
  const tool = idle.length > 0 && wrk ? 'wrk' : 'autocannon';
  const why = `autocannon did not saturate ${idle.join(', ')}${wrk ? '' : '; install wrk'}`;
  // Turns are longer here: in a short one, the 64 requests that wait for their connection would be the p99.
  return {
    rows: await takeTurns(subjects, load(tool), { warmUpSeconds: 1, seconds: 3 * options.seconds }),
    note: `Load from ${tool}${idle.length > 0 ? ` (${why})` : ''}.`,
  };
}
