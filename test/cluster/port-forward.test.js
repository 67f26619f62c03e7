import { createHash, randomBytes } from 'node:crypto';
import { cpSync, existsSync, readdirSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { startFilesWorld } from '../support/files-world.js';
import {
  findProgram,
  ROOT,
  residentBytes,
  run,
  runSluice,
  scratch,
  start,
  startSluice,
  write,
} from '../support/processes.js';
import { startTcp } from '../support/tcp.js';

const MIB = 1 << 20;
const DEBIAN_POSTGRES = '/usr/lib/postgresql';
const postgresBin =
  existsSync(DEBIAN_POSTGRES) && join(DEBIAN_POSTGRES, readdirSync(DEBIAN_POSTGRES).at(-1), 'bin');

test.runIf(postgresBin || process.env.CI)(
  'the Linux host example: psql queries PostgreSQL, and exec runs',
  async () => {
    // The example's ports are fixed, and free in this network namespace.
    const folder = scratch();
    cpSync(join(ROOT, 'config/examples/linux-host'), folder, { recursive: true });
    write(folder, 'dev.token', 'dev-token');
    write(folder, 'control.token', 'control-token');
    const metadata = { name: 'shop', namespace: 'default-default' };
    write(folder, 'manifests/secret.json', {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata,
      stringData: { token: 'control-token' },
    });

    // PostgreSQL will not run as root.
    const asUser = (program, ...args) => [
      findProgram('unshare'),
      ['--map-user=1000', '--map-group=1000', join(postgresBin, program), ...args],
    ];
    const data = join(folder, 'data');
    expect(await run(...asUser('initdb', '--no-sync', '-A', 'trust', '-U', 'shop', data))).toMatchObject({
      code: 0,
    });
    const postgres = start(...asUser('postgres', '-D', data, '-h', '127.0.0.1', '-k', ''));
    const agent = startSluice(['agent', '--workdir', '.', '--token-file', 'control.token', '--', 'true'], {
      cwd: folder,
    });
    const gateway = startSluice(['serve', '--config', join(folder, 'gateway.yaml')]);
    await Promise.all([
      postgres.waitFor(/ready to accept/),
      gateway.waitFor(/listening/),
      agent.waitFor(/listening/),
    ]);

    const env = { SLUICE_SERVER: 'http://127.0.0.1:8080', SLUICE_TOKEN: 'dev-token' };
    const forward = startSluice(['port-forward', 'shop', '15432'], { env });
    await forward.waitFor(/Forwarding/);
    const query = 'select sum(n) from generate_series(1, 1000) n';
    const psql = await run(join(postgresBin, 'psql'), [
      '-h',
      '127.0.0.1',
      '-p',
      '15432',
      '-U',
      'shop',
      '-At',
      '-c',
      query,
      'postgres',
    ]);
    expect(psql).toMatchObject({ code: 0, stdout: '500500\n' });
    expect((await runSluice(['exec', 'shop', '--', 'echo', 'hi'], { env })).stdout).toBe('hi\n');
    await Promise.all([forward, gateway, agent, postgres].map((program) => program.stop()));
  },
);

test('1 GiB passes each way whole, and the gateway’s memory stays flat behind a slow reader', async ({
  annotate,
  onTestFinished,
}) => {
  const world = await startFilesWorld();
  onTestFinished(() => world.stop());
  const app = await world.add({ backends: [await startTcp(world)] });
  const forward = world.own(startSluice(['port-forward', app.name, '0'], world.env()));
  const socket = connect({
    host: '127.0.0.1',
    port: (await forward.waitFor(/:(\d+)/))[1],
    allowHalfOpen: true,
  });

  const [sent, received] = [createHash('sha256'), createHash('sha256')];
  const block = randomBytes(MIB);
  const sending = pipeline(function* () {
    for (let index = 0; index < 1024; index++) {
      const chunk = Buffer.from(block);
      chunk.writeUInt32BE(index);
      sent.update(chunk);
      yield chunk;
    }
  }, socket);

  const atRest = residentBytes(world.gateway.pid);
  const samples = [];
  let bytes = 0;
  for await (const chunk of socket) {
    // The reader stops for a while after every 128 MiB, and the sender does not.
    if (Math.floor(bytes / (128 * MIB)) === samples.length)
      samples.push(await sleep(700).then(() => residentBytes(world.gateway.pid)));
    received.update(chunk);
    bytes += chunk.length;
  }
  await sending;
  expect([bytes, received.digest('hex')]).toEqual([1024 * MIB, sent.digest('hex')]);
  await annotate(`resident MiB: ${[atRest, ...samples].map((sample) => Math.round(sample / MIB)).join(' ')}`);
  expect(Math.max(...samples) - atRest).toBeLessThan(96 * MIB);
}, 180_000);
