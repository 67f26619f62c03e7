import { createHash, randomBytes } from 'node:crypto';
import { cpSync, existsSync, readdirSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { startTcp } from '../support/net/tcp.js';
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

const MIB = 1 << 20;
const DEBIAN_POSTGRES = '/usr/lib/postgresql';
const postgresBin =
  existsSync(DEBIAN_POSTGRES) && join(DEBIAN_POSTGRES, readdirSync(DEBIAN_POSTGRES).at(-1), 'bin');

describe.runIf(postgresBin || process.env.CI)('the Linux host example', () => {
  const env = { SLUICE_SERVER: 'http://127.0.0.1:8080', SLUICE_TOKEN: 'dev-token' };
  const programs = [];
  afterAll(() => Promise.all(programs.map((program) => program.stop())));

  beforeAll(async () => {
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
    programs.push(gateway, agent, postgres);
    await Promise.all([
      postgres.waitFor(/ready to accept/),
      gateway.waitFor(/listening/),
      agent.waitFor(/listening/),
    ]);
  });

  test('psql queries PostgreSQL through a tunnel', async () => {
    const forward = startSluice(['port-forward', 'shop', '15432'], { env });
    programs.push(forward);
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
  });

  test('exec runs a command', async () => {
    expect((await runSluice(['exec', 'shop', '--', 'echo', 'hi'], { env })).stdout).toBe('hi\n');
  });
});

describe('1 GiB through a tunnel and back, to a slow reader,', () => {
  const world = useFilesWorld();
  const [sent, received] = [createHash('sha256'), createHash('sha256')];
  const samples = [];
  let bytes = 0;
  let atRest;
  beforeAll(async () => {
    const app = await world.add({ backends: [await startTcp(world)] });
    const forward = world.own(startSluice(['port-forward', app.name, '0'], world.env()));
    const socket = connect({
      host: '127.0.0.1',
      port: (await forward.waitFor(/:(\d+)/))[1],
      allowHalfOpen: true,
    });

    const block = randomBytes(MIB);
    const sending = pipeline(function* () {
      for (let index = 0; index < 1024; index++) {
        const chunk = Buffer.from(block);
        chunk.writeUInt32BE(index);
        sent.update(chunk);
        yield chunk;
      }
    }, socket);

    atRest = residentBytes(world.gateway.pid);
    for await (const chunk of socket) {
      // The reader stops for a while after every 128 MiB, and the sender does not.
      if (Math.floor(bytes / (128 * MIB)) === samples.length)
        samples.push(await sleep(700).then(() => residentBytes(world.gateway.pid)));
      received.update(chunk);
      bytes += chunk.length;
    }
    await sending;
  }, 180_000);

  test('arrives whole', () => {
    expect([bytes, received.digest('hex')]).toEqual([1024 * MIB, sent.digest('hex')]);
  });

  test('leaves the gateway’s memory flat', async ({ annotate }) => {
    await annotate(
      `resident MiB: ${[atRest, ...samples].map((sample) => Math.round(sample / MIB)).join(' ')}`,
    );
    expect(Math.max(...samples) - atRest).toBeLessThan(96 * MIB);
  });
});
