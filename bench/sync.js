import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, rmSync, truncateSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { syncTemplate } from '../test/support/agent/sync.js';
import { startFilesWorld } from '../test/support/gateway/files-world.js';
import { freePort, scratch, start, startSluice, write } from '../test/support/processes.js';
import { peakBytes, pinToProxyCore } from './machine.js';
import { MIB } from './payloads.js';
import { fine, table, whole } from './report.js';
import { options } from './rounds.js';
import { median } from './statistics.js';

const FILES = 10_000;
const TREE_MIB = 100;
const FILE_MIBS = [200, 600];

/** `tar x` reads the socket itself, so nothing but the tunnel stands between the two. */
const UNTAR_SERVER = `
  const [port, folder] = process.argv.slice(1);
  require('net').createServer({ pauseOnConnect: true }, (socket) => {
    require('child_process').spawn('tar', ['x', '-C', folder], { stdio: [socket, 'ignore', 'inherit'] })
      .on('exit', (code) => console.log('exit', code));
  }).listen(port, '127.0.0.1', () => console.log('listening'));`;

async function seconds(task) {
  const startedAt = performance.now();
  await task();
  return (performance.now() - startedAt) / 1000;
}

/** Removed at once, before the kernel writes it out: no later task pays for that, and removing is far quicker. */
function checkAndRemove(folder, copy) {
  execFileSync('diff', ['-r', '-x', '.sluice-*', folder, copy]);
  execFileSync('rm', ['-r', copy]);
}

async function startWorld() {
  const world = await startFilesWorld({ cacheSeconds: undefined });
  await world.apply([syncTemplate()]);
  pinToProxyCore(world.gateway.pid);
  return world;
}

async function addAgent(world, tcpPort) {
  const app = await world.addAgent(['true'], { template: 'with-manifest', tcpPort });
  pinToProxyCore(app.workload.pid);
  return app;
}

async function runSync(world, folder, app, changed) {
  const { stdout, stderr } = await world.sluice('sync', folder, app.name);
  if (!stdout.includes(` ${changed} changed`)) throw new Error(`sync went wrong: ${stdout}${stderr}`);
}

async function timeRound(world, folder) {
  const [tcpPort, copy] = [await freePort(), scratch()];
  const untar = start(process.execPath, ['-e', UNTAR_SERVER, tcpPort, copy]);
  await untar.waitFor(/listening/);
  pinToProxyCore(untar.pid);
  const app = await addAgent(world, tcpPort);
  const port = await freePort();

  let forward;
  let socket;
  let tunnelOpenAt;
  let tarEndedAt;
  const withStart = await seconds(async () => {
    forward = startSluice(['port-forward', app.name, port], world.env());
    await Promise.race([once(forward.child.stdout, 'data'), once(forward.child.stderr, 'data')]);
    tunnelOpenAt = performance.now();
    socket = connect(port, '127.0.0.1').on('error', () => {});
    await once(socket, 'connect');
    const extracted = once(untar.child.stdout, 'data');
    await start('tar', ['c', '-C', folder, '.'], { stdio: ['ignore', socket, 'inherit'] }).exited;
    // `tar x` reads on to the end of its input.
    socket.end();
    await extracted;
    tarEndedAt = performance.now();
  });
  socket.destroy();
  await Promise.all([forward.stop(), untar.stop()]);
  checkAndRemove(folder, copy);

  const first = await seconds(() => runSync(world, folder, app, FILES));
  appendFileSync(join(folder, '0/0/0'), 'more');
  const second = await seconds(() => runSync(world, folder, app, 1));
  await app.workload.stop();
  checkAndRemove(folder, app.workload.workdir);
  return { tar: (tarEndedAt - tunnelOpenAt) / 1000, withStart, first, second };
}

async function timeTable() {
  const folder = scratch();
  for (let index = 0; index < FILES; index++) {
    const path = `${index % 20}/${Math.floor(index / 20) % 25}/${index}`;
    write(folder, path, randomBytes(Math.ceil((TREE_MIB * MIB) / FILES)));
  }
  // Files that are newer than this are hashed at every sync.
  await sleep(2000);
  const world = await startWorld();
  const rounds = [];
  for (let round = 0; round < options.rounds; round++) rounds.push(await timeRound(world, folder));
  await world.stop();
  execFileSync('rm', ['-r', folder]);
  const names = {
    tar: '`tar` to `tar`, with `sluice port-forward` running',
    withStart: 'The same, with the start of `sluice port-forward`',
    first: 'First `sluice sync`',
    second: 'Second, with one file changed',
  };
  const rows = Object.entries(names).map(([key, name]) => ({ name, key }));
  const columns = {
    Seconds: ({ key }) => fine(median(rounds.map((round) => round[key]))),
    'This ÷ `tar`': ({ key }) => fine(median(rounds.map((round) => round[key] / round.tar))),
  };
  const note =
    'A sync is timed from start to exit. The gateway and the receiver share one core, and the sender has the other.';
  return table(`Sync of ${whole(FILES)} files, ${TREE_MIB} MiB`, rows, columns, note);
}

const peakMib = ({ pid }) => whole(peakBytes(pid) / MIB);

async function memoryTable() {
  const rows = [];
  for (const mibs of FILE_MIBS) {
    const [world, folder] = [await startWorld(), scratch()];
    // Sparse, which spares the disk. Nothing on the way compresses it.
    truncateSync(write(folder, 'large', ''), mibs * MIB);
    const app = await addAgent(world);
    await runSync(world, folder, app, 1);
    rows.push({ name: `${whole(mibs)} MiB`, gateway: peakMib(world.gateway), agent: peakMib(app.workload) });
    // Before it is written out.
    rmSync(join(app.workload.workdir, 'large'));
    await world.stop();
  }
  const columns = { 'Gateway MiB': ({ gateway }) => gateway, 'Agent MiB': ({ agent }) => agent };
  return table(
    'Memory while one file is synced',
    rows,
    columns,
    'The peak resident memory of fresh processes, once.',
  );
}

export const sync = async () => `${await timeTable()}\n${await memoryTable()}`;
