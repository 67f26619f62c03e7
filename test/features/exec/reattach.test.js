// A command's session through what breaks its connection, with two replicas behind a load balancer.
import { createHash, randomBytes } from 'node:crypto';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { Client } from '../../../dist/index.js';
import { RESUMABLE_PROTOCOL, toHeader } from '../../../dist/protocol/resumable.js';
import { startAgent } from '../../support/agent/agent.js';
import { controlToken } from '../../support/gateway/manifests.js';
import { podPath, sessionsIn, shellTemplate } from '../../support/gateway/sessions.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { startBalancer } from '../../support/net/balancer.js';
import { isRunning, startSluice, until } from '../../support/processes.js';

const world = useFilesWorld({ drainSeconds: 1 });
const { open } = sessionsIn(world);
const SLEEPER = ['sh', '-c', 'echo $$; exec sleep 100'];
const digest = (bytes) => createHash('sha256').update(bytes).digest('hex');
let app;
let toAgent;

beforeAll(async () => {
  await world.apply([shellTemplate()]);
  const agent = world.own(await startAgent(['true'], { token: controlToken('shop') }));
  toAgent = await startBalancer(world, agent.execPort);
  app = await world.add({
    name: 'shop',
    template: 'shell',
    backends: [{ ...agent, execPort: toAgent.port }],
  });
});

const clientAt = ({ url }) => new Client({ server: url, token: world.tokens.owner });
const firstLine = async (stream) => String(await until(() => stream.read())).trim();

/** A replica that the test may stop. Connections after the first go to the world's own. */
async function startReplica() {
  const replica = await world.addGateway();
  const balancer = await startBalancer(world, replica.port);
  const stop = (signal) => {
    balancer.toPort = world.gateway.port;
    return replica.stop(signal);
  };
  return { url: balancer.url, stop };
}

describe.each([
  ['a rollout', 'SIGTERM'],
  ['a kill -9', 'SIGKILL'],
])('through %s of its gateway', (_name, signal) => {
  test('sluice exec passes every byte once, both ways, and gives the exit code', async () => {
    const { url, stop } = await startReplica();
    const script = 'i=0; while read -r line; do i=$((i+1)); echo "$i $line"; done; exit 7';
    const exec = startSluice(
      ['exec', app.name, '-i', '--', 'sh', '-c', script],
      world.env({ SLUICE_SERVER: url }),
    );
    let count = 0;
    const typist = setInterval(() => exec.child.stdin.write(`line-${++count}\n`), 1);
    await exec.waitFor(/^20 /m);
    await stop(signal);
    await exec.waitFor(new RegExp(`^${count + 20} `, 'm'));
    clearInterval(typist);
    exec.child.stdin.end();
    const expected = Array.from({ length: count }, (_, index) => `${index + 1} line-${index + 1}\n`).join('');
    expect([await exec.exited, exec.stdout]).toEqual([7, expected]);
  });

  test('a shell keeps its state, and takes the size that its window got meanwhile', async () => {
    const { url, stop } = await startReplica();
    const shell = await clientAt({ url }).spawn(app.ref, ['sh'], { stdin: true, tty: true });
    let screen = '';
    shell.stdout.on('data', (chunk) => (screen += chunk));
    shell.stdin.write('word=kept; echo "$word"1\n');
    await until(() => screen.includes('kept1'));
    await stop(signal);
    shell.resize(120, 40);
    shell.stdin.write('until [ "$(stty size)" = "40 120" ]; do sleep 0.05; done; echo "$word"2; exit 4\n');
    expect([await shell.exited, screen]).toEqual([4, expect.stringContaining('kept2')]);
  });
});

test('any bytes pass unchanged, wherever either connection is cut', async () => {
  const balancer = await startBalancer(world, world.gateway.port);
  const data = randomBytes(6 * 1024 * 1024);
  const cuts = fc.array(fc.tuple(fc.integer({ min: 1, max: data.length }), fc.boolean()), {
    minLength: 2,
    maxLength: 4,
  });
  const property = fc.asyncProperty(cuts, async (planned) => {
    const command = await clientAt(balancer).spawn(app.ref, ['tee', '/dev/stderr'], { stdin: true });
    const pending = planned.toSorted(([a], [b]) => a - b);
    const chunks = [];
    let seen = 0;
    command.stdout.on('data', (chunk) => {
      chunks.push(chunk);
      seen += chunk.length;
      if (pending[0]?.[0] <= seen) (pending.shift()[1] ? balancer : toAgent).cut();
    });
    command.stdin.end(data);
    const [stderr, exitCode] = await Promise.all([buffer(command.stderr), command.exited]);
    await until(() => command.stdout.readableEnded);
    expect([digest(Buffer.concat(chunks)), digest(stderr), exitCode]).toEqual([
      digest(data),
      digest(data),
      0,
    ]);
  });
  await fc.assert(property, { seed: 1, numRuns: 6, endOnFailure: true });
});

describe('while its caller is away', () => {
  /** A command that goes on with `script` once its connection has been cut. */
  async function cutOff(script, beforeCut) {
    const balancer = await startBalancer(world, world.gateway.port);
    const gate = join(app.workload.workdir, world.uniqueName());
    const argv = ['sh', '-c', `echo ready; until [ -e ${gate} ]; do sleep 0.02; done; ${script}`];
    const command = await clientAt(balancer).spawn(app.ref, argv);
    await firstLine(command.stdout);
    await beforeCut?.(command);
    // So that the agent has heard from the caller.
    await sleep(100);
    balancer.toPort = 1;
    balancer.cut();
    await clientAt(world.gateway).exec(app.ref, ['touch', gate]);
    const read = (options) =>
      clientAt(world.gateway).readOutput(app.ref, command.id, { maxBytes: 0, ...options });
    return { command, read, mend: () => (balancer.toPort = world.gateway.port) };
  }

  test('a command runs on to its end, and the caller then gets that', async () => {
    const { command, read, mend } = await cutOff('echo done; exit 3');
    expect((await read({ waitSeconds: 20 })).command.exitCode).toBe(3);
    mend();
    expect([`${await buffer(command.stdout)}`, await command.exited]).toEqual(['done\n', 3]);
  });

  test('a command that prints more than is kept waits, and nothing is lost', async () => {
    const { command, read, mend } = await cutOff('head -c 20000000 /dev/zero');
    await until(async () => (await read()).next > 4_000_000);
    expect((await read({ waitSeconds: 0.3 })).next).toBeLessThan(5_000_000);
    mend();
    expect([(await buffer(command.stdout)).length, await command.exited]).toEqual([20_000_000, 0]);
  });

  test('a caller who was watching before the cut makes it lose nothing', async () => {
    const watch = async ({ id }) => (await clientAt(world.gateway).attach(app.ref, id)).stdout.resume();
    const { command, read, mend } = await cutOff('head -c 20000000 /dev/zero', watch);
    await until(async () => (await read()).next > 4_000_000);
    await read({ waitSeconds: 0.3 });
    mend();
    expect([(await buffer(command.stdout)).length, await command.exited]).toEqual([20_000_000, 0]);
  });

  test('output that another caller has taken over makes the session fail, and never look whole', async () => {
    const { command, mend } = await cutOff('head -c 20000000 /dev/zero');
    const other = await clientAt(world.gateway).attach(app.ref, command.id, { onMissed() {} });
    await buffer(other.stdout);
    mend();
    await expect(command.exited).rejects.toThrow(/bytes of output went to another caller/);
  });
});

test('a signal that a cut has swallowed is sent again', async () => {
  const balancer = await startBalancer(world, world.gateway.port);
  const command = await clientAt(balancer).spawn(app.ref, SLEEPER);
  await firstLine(command.stdout);
  await sleep(100);
  balancer.drop();
  command.kill('SIGTERM');
  balancer.isDropping = false;
  balancer.cut();
  expect(await command.exited).toBe(143);
});

describe('a client of one’s own', () => {
  const connect = (request, query = '') =>
    open(app.at(`/components/main/exec${query}`), {
      protocols: [RESUMABLE_PROTOCOL],
      headers: { 'Sluice-Command': toHeader({ key: 'mine', ...request }) },
    });

  /** Gives the way to resume a command whose first connection was closed with `code`. */
  async function startAndClose(code) {
    const caller = await connect({}, '?command=sleep&command=100');
    const { id } = JSON.parse((await until(() => caller.messages[0])).subarray(1)).attached;
    caller.say(5, '{"ack":0}');
    caller.close(code);
    await caller.closed;
    return (attempt) => connect({ id, resume: { output: 0, input: 0, attempt } });
  }

  test('can resume after a proxy’s "going away"', async () => {
    const resumed = await (await startAndClose(1001))(1);
    resumed.say(5, '{"signal":"SIGTERM"}');
    expect((await resumed.status()).message).toMatch(/code 143/);
  });

  test('keeps its connection when an earlier try arrives late', async () => {
    const resume = await startAndClose(1001);
    const resumed = await resume(2);
    await expect(resume(1)).rejects.toThrow(/409/);
    resumed.say(5, '{"signal":"SIGTERM"}');
    expect((await resumed.status()).message).toMatch(/code 143/);
  });
});

test('a caller who gives up during a cut is told that the command may run on', async () => {
  const balancer = await startBalancer(world, world.gateway.port);
  const exec = startSluice(['exec', app.name, '--', ...SLEEPER], world.env({ SLUICE_SERVER: balancer.url }));
  await exec.waitFor(/^\d+$/m);
  balancer.stop();
  expect([await exec.stop('SIGINT'), exec.stderr]).toEqual([
    130,
    expect.stringMatching(/could not be told to end/),
  ]);
});

test('a session whose agent has restarted fails', async () => {
  const other = world.own(await startAgent(['true'], { token: controlToken('shop') }));
  const command = await clientAt(world.gateway).spawn(app.ref, SLEEPER);
  await firstLine(command.stdout);
  const { toPort } = toAgent;
  toAgent.toPort = other.execPort;
  toAgent.cut();
  await expect(command.exited).rejects.toThrow(/was cut .* you have no command/);
  toAgent.toPort = toPort;
});

describe('a caller who cannot resume, as kubectl', () => {
  async function startOn({ url }) {
    const query = new URLSearchParams(
      ['sh', '-c', 'echo $$; read -r line; echo "$line"'].map((word) => ['command', word]),
    );
    const caller = await open(podPath(app, `/exec?${query}&stdin=true`), { url });
    return { caller, pid: await until(() => Number(caller.heard(1))) };
  }

  test('loses its command with a gateway that is killed', async () => {
    const { url, stop } = await startReplica();
    const { pid } = await startOn({ url });
    await stop('SIGKILL');
    await expect.poll(() => isRunning(pid)).toBe(false);
  });

  test('is told by a gateway that shuts down how to go back to its command', async () => {
    const { url, stop } = await startReplica();
    const { caller, pid } = await startOn({ url });
    await stop('SIGTERM');
    const [, words] = /runs on for 10 minutes; .* run: sluice (.*)$/.exec((await caller.status()).message);
    const attach = startSluice([...words.split(' '), '-i'], world.env());
    attach.child.stdin.end('back\n');
    expect([await attach.exited, attach.stdout]).toEqual([0, `${pid}\nback\n`]);
  });
});
