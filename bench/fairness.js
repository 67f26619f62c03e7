import { constants, setPriority } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { ROOT, start } from '../test/support/processes.js';
import { speaksHttp2 } from './http2.js';
import { trickle } from './load.js';
import { cpuSeconds, peakBytes, resetPeak, startBackend } from './machine.js';
import { callOf, FLOOD, MIB } from './payloads.js';
import { startProxy } from './proxies.js';
import { fine, table, whole } from './report.js';
import { options } from './rounds.js';
import { median, percentile } from './statistics.js';

const floodsOf = (script, names) => Object.entries(names).map(([kind, name]) => ({ script, kind, name }));
const HTTP1_FLOODS = floodsOf('flood.js', {
  honest: 'Small GETs (honest)',
  crowd: `Small GETs on ${whole(FLOOD.crowd)} connections`,
  slow: `${FLOOD.downloads} downloads that are never read`,
  refused: 'One-byte chunks after a refusal',
  hints: 'Endless 103s from a workload',
  chunks: 'One-byte chunks from a workload',
});
const HTTP2_FLOODS = floodsOf('flood-http2.js', {
  honest: 'HTTP/2: small GETs, one at a time',
  streams: 'HTTP/2: as many streams as are allowed',
  excess: 'HTTP/2: twice as many',
  resets: 'HTTP/2: streams that are reset at once',
  slow: `HTTP/2: ${FLOOD.downloads} downloads with full windows`,
  deaf: `HTTP/2: ${FLOOD.downloads} downloads on unread sockets`,
});

/** A flood shares the quiet caller's core. It gives way there, so that the delay is the gateway's. */
function givingWay(program) {
  setPriority(program.pid, constants.priority.PRIORITY_LOW);
  return program;
}

/** Waits, for 10 s at most, until the gateway has worked off what a flood left in its sockets. */
async function settle({ pid }) {
  for (let tries = 0; tries < 100; tries++) {
    const before = cpuSeconds(pid);
    await sleep(100);
    if (cpuSeconds(pid) - before < 0.02) return;
  }
}

async function quietBeside({ script, kind }, gateway, seconds) {
  resetPeak(gateway.pid);
  const flood = givingWay(
    start(process.execPath, [`${ROOT}bench/${script}`, kind, gateway.port, seconds + 30]),
  );
  await flood.waitFor(/flooding/);
  const [cpuBefore, startedAt] = [cpuSeconds(gateway.pid), performance.now()];
  const times = await trickle(gateway.url, callOf(0, 'api/small'), seconds, { stopsOnTime: true });
  const busy = ((cpuSeconds(gateway.pid) - cpuBefore) * 1000) / (performance.now() - startedAt);
  await flood.stop('SIGKILL');
  if (flood.stderr) throw new Error(flood.stderr);
  await settle(gateway);
  return { p99: percentile(times, 99), busy, peak: peakBytes(gateway.pid) };
}

/** A quiet caller's p99 beside each flood. The flood has its own caller, instance and backend. */
export async function fairness(name, backend) {
  const flooded = givingWay(await startBackend());
  const gateway = await startProxy(name, backend, { instances: 2, backends: [backend, flooded] });
  const hasHttp2 = name === 'Sluice' || (await speaksHttp2(gateway));
  const floods = [...HTTP1_FLOODS, ...(hasHttp2 ? HTTP2_FLOODS : [])];
  for (const flood of floods) if (flood.kind === 'honest') await quietBeside(flood, gateway, 3);
  const rows = floods.map((flood) => ({ ...flood, rounds: [] }));
  for (let round = 0; round < options.rounds; round++)
    for (const row of rows) row.rounds.push(await quietBeside(row, gateway, 2 * options.seconds));
  await Promise.all([gateway.stop('SIGKILL'), flooded.stop('SIGKILL')]);
  const honest = rows[0].rounds;
  const columns = {
    'p99 ms': ({ rounds }) => fine(median(rounds.map(({ p99 }) => p99))),
    'This ÷ honest': ({ rounds }) => fine(median(rounds.map(({ p99 }, round) => p99 / honest[round].p99))),
    'Gateway CPU %': ({ rounds }) => whole(100 * median(rounds.map(({ busy }) => busy))),
    'Peak MiB': ({ rounds }) => whole(Math.max(...rounds.map(({ peak }) => peak)) / MIB),
  };
  const note =
    `The quiet caller sends up to 200 requests a second. A flood has ${FLOOD.connections} connections unless it needs more, and reconnects when it is closed. ` +
    'The peak is the gateway’s resident memory, with what earlier floods left of it.';
  return table(`A quiet caller of ${name} beside a flood`, rows, columns, note);
}
