import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { startGateway as embedGateway } from '../../../dist/index.js';
import { send } from '../net/http.js';
import { CLI, scratch, start, write } from '../processes.js';

const FREE_PORTS = { listen: { port: 0 }, admin: { port: 0 } };
/** In real time, for bytes to arrive while the clock stands still. */
const ARRIVAL_MS = 10_000;

/** With this environment, glibc spoils what is freed at once, so that a later use of it crashes. */
export const SHOWING_FREED_MEMORY = {
  ...process.env,
  MALLOC_PERTURB_: '165',
  GLIBC_TUNABLES: 'glibc.malloc.tcache_count=0',
};

/** Runs `sluice serve` as a process, on free ports unless `settings` names them. */
export async function startGateway(settings, { nodeArgs = [], launcher = [], cli = CLI, ...options } = {}) {
  const config = write(scratch(), 'gateway.json', { ...FREE_PORTS, ...settings });
  const [command, ...args] = [...launcher, process.execPath, ...nodeArgs, cli, 'serve', '--config', config];
  const gateway = start(command, args, options);
  const [line] = await gateway.waitFor(/^.*"msg":"listening"}$/m);
  return observe(gateway, JSON.parse(line));
}

/** Runs a gateway in this process, over real sockets, so that it tells the time by `clock`. */
export async function startClockedGateway(settings, clock) {
  const gateway = { stdout: '', stderr: '' };
  const formatters = { level: (level) => ({ level }) };
  const log = pino({ base: undefined, formatters }, { write: (line) => (gateway.stdout += line) });
  const running = await embedGateway({ ...FREE_PORTS, ...settings }, { log });
  // The admin port stops with the gateway, so a failure is as good as an answer.
  const roundTrip = () => send(running.adminUrl, '/healthz').catch(() => {});

  /** Moves the clock. Before and after, what is on its way over a socket arrives. */
  async function pass(ms) {
    await roundTrip();
    await clock.advance(ms);
    await roundTrip();
  }

  /** The outcome of `promise`, which must settle once `ms` have passed. */
  async function within(ms, promise) {
    const settled = Promise.allSettled([promise]);
    await pass(ms);
    const late = sleep(ARRIVAL_MS, undefined, { ref: false });
    if (!(await Promise.race([settled, late]))) throw new Error('its time has passed, and it has not come');
    return promise;
  }

  /** The same, but no sooner than `ms` from now, and at most `marginMs` later. */
  async function after(ms, promise, marginMs = 0) {
    const settled = Promise.allSettled([promise]);
    await pass(ms - 1);
    if (await Promise.race([settled, sleep(0)])) throw new Error(`it came before ${ms} ms`);
    return within(1 + marginMs, promise);
  }

  return Object.assign(observe(gateway, running), {
    pass,
    within,
    after,
    drain() {
      gateway.isStopped = true;
      return running.drain();
    },
    stop() {
      gateway.isStopped = true;
      return clock.runUntil(running.close());
    },
  });
}

function observe(gateway, { url, adminUrl }) {
  const logs = () => gateway.stdout.split('\n').slice(0, -1).map(JSON.parse);
  const records = () => logs().filter(({ msg }) => msg === 'access');
  /** The sum of a metric's series that have `labels`, written as in the exposition. */
  const metric = async (name, labels = '') => {
    const lines = (await send(adminUrl, '/metrics')).text.split('\n');
    const series = lines.filter((line) => line.split(/[{ ]/)[0] === name && line.includes(labels));
    return series.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  };
  return Object.assign(gateway, { metric, url, adminUrl, port: Number(new URL(url).port), logs, records });
}
