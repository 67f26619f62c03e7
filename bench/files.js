// One large file, from disk to disk: with `sluice cp`, and through a tunnel.
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { filesTemplate } from '../test/support/agent/sync.js';
import { startFilesWorld } from '../test/support/gateway/files-world.js';
import { freePort, scratch, start, startSluice } from '../test/support/processes.js';
import { peakBytes, pinToProxyCore } from './machine.js';
import { MIB } from './payloads.js';
import { fine, table, whole } from './report.js';
import { options } from './rounds.js';
import { median } from './statistics.js';

const [SMALL_MIB, LARGE_MIB] = [256, 1024];
const RULES = { owner: [{ resources: ['*'], verbs: ['get', 'create'] }] };

/** Both ends of the tunnel are bash and `cat`, so that nothing but the tunnel holds them up. */
const CAT_SERVER = `
  const [port, script] = process.argv.slice(1);
  require('net').createServer({ pauseOnConnect: true }, (socket) => {
    require('child_process').spawn('sh', ['-c', script], { stdio: [socket, socket, 'inherit'] })
      .on('exit', () => process.exit());
  }).listen(port, '127.0.0.1', () => console.log('listening'));`;

export function randomFile(mibs) {
  const path = join(scratch(), 'large');
  for (let written = 0; written < mibs; written += 16) appendFileSync(path, randomBytes(16 * MIB));
  // So that no round pays for writing it out.
  execFileSync('sync', [path]);
  return path;
}

/** Removed at once, before the kernel writes it out. */
export function checkAndRemove(original, copy) {
  execFileSync('cmp', [original, copy]);
  rmSync(copy);
}

export async function startWorld() {
  const world = await startFilesWorld({ cacheSeconds: undefined }, RULES);
  await world.apply([filesTemplate()]);
  const tcpPort = await freePort();
  const app = await world.addAgent(['true'], { template: 'with-files', tcpPort });
  for (const { pid } of [world.gateway, app.workload]) pinToProxyCore(pid);
  return { world, app, tcpPort };
}

/** Each way gives its seconds, from the start of its `sluice` command, and that command's peak memory. */
export async function byCp({ world, app }, original, isUpload) {
  const [local, remote] = [join(scratch(), 'copy'), join(app.workload.workdir, 'large')];
  if (!isUpload) execFileSync('ln', [original, remote]);
  const startedAt = performance.now();
  const paths = isUpload ? [original, `${app.name}:large`] : [`${app.name}:large`, local];
  const cp = startSluice(['cp', ...paths], world.env());
  let peak = 0;
  const watch = setInterval(() => {
    try {
      peak = peakBytes(cp.pid);
    } catch {
      // It has just exited.
    }
  }, 50);
  await cp.exited;
  const seconds = (performance.now() - startedAt) / 1000;
  clearInterval(watch);
  if (cp.stderr) throw new Error(cp.stderr);
  checkAndRemove(original, isUpload ? remote : local);
  rmSync(remote, { force: true });
  return { seconds, peak };
}

async function byTunnel({ world, app, tcpPort }, original, isUpload) {
  const [copy, port] = [join(scratch(), 'copy'), await freePort()];
  const script = isUpload ? `exec cat > ${copy}` : `exec cat ${original}`;
  const server = start(process.execPath, ['-e', CAT_SERVER, tcpPort, script]);
  await server.waitFor(/listening/);
  pinToProxyCore(server.pid);
  const startedAt = performance.now();
  const forward = startSluice(['port-forward', app.name, port], world.env());
  await Promise.race([once(forward.child.stdout, 'data'), once(forward.child.stderr, 'data')]);
  const socket = `/dev/tcp/127.0.0.1/${port}`;
  const near = start('bash', ['-c', isUpload ? `cat ${original} > ${socket}` : `cat < ${socket} > ${copy}`]);
  await Promise.all([near.exited, server.exited]);
  const seconds = (performance.now() - startedAt) / 1000;
  await forward.stop();
  checkAndRemove(original, copy);
  return { seconds };
}

async function rateTable(original) {
  const setUp = await startWorld();
  const rows = ['To the workload', 'From the workload'].map((name) => ({ name, rounds: [] }));
  for (let round = 0; round < options.rounds; round++)
    for (const [index, { rounds }] of rows.entries()) {
      const tunnel = await byTunnel(setUp, original, index === 0);
      rounds.push({ tunnel: tunnel.seconds, cp: (await byCp(setUp, original, index === 0)).seconds });
    }
  await setUp.world.stop();
  const columns = {
    '`sluice cp` MiB/s': ({ rounds }) => whole(LARGE_MIB / median(rounds.map(({ cp }) => cp))),
    'Tunnel MiB/s': ({ rounds }) => whole(LARGE_MIB / median(rounds.map(({ tunnel }) => tunnel))),
    '`sluice cp` ÷ tunnel': ({ rounds }) => fine(median(rounds.map(({ cp, tunnel }) => tunnel / cp))),
  };
  const note =
    'From disk to disk, and timed from the start of the command. The tunnel is `sluice port-forward` with `cat` at each end. The gateway and the workload share one core, and the caller has the other. Each copy is compared with its original.';
  return table('A file of 1 GiB', rows, columns, note);
}

async function memoryTable(files) {
  const rows = [];
  for (const [mibs, original] of files) {
    const setUp = await startWorld();
    const [up, down] = [await byCp(setUp, original, true), await byCp(setUp, original, false)];
    const [gateway, agent] = [setUp.world.gateway, setUp.app.workload].map(({ pid }) => peakBytes(pid));
    rows.push({ name: `${whole(mibs)} MiB`, cp: Math.max(up.peak, down.peak), gateway, agent });
    await setUp.world.stop();
  }
  const columns = {
    '`sluice cp` MiB': ({ cp }) => whole(cp / MIB),
    'Gateway MiB': ({ gateway }) => whole(gateway / MIB),
    'Agent MiB': ({ agent }) => whole(agent / MIB),
  };
  return table(
    'Memory while a file goes each way',
    rows,
    columns,
    'The peak resident memory of fresh processes, once.',
  );
}

export async function files() {
  const originals = new Map([SMALL_MIB, LARGE_MIB].map((mibs) => [mibs, randomFile(mibs)]));
  try {
    return `${await rateTable(originals.get(LARGE_MIB))}\n${await memoryTable(originals)}`;
  } finally {
    for (const path of originals.values()) rmSync(path);
  }
}
