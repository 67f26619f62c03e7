// The client, the gateway and the agent all run in this process, on one clock.
import { buffer } from 'node:stream/consumers';
import { beforeAll, expect, test } from 'vitest';
import { Client } from '../../../dist/index.js';
import { startInProcess } from '../../support/agent/in-process.js';
import { controlToken } from '../../support/gateway/manifests.js';
import { shellTemplate } from '../../support/gateway/sessions.js';
import { makeToken, tokenSettings } from '../../support/gateway/tokens.js';
import { useClockedWorld } from '../../support/gateway/use-world.js';
import { startBalancer } from '../../support/net/balancer.js';
import { isRunning, until } from '../../support/processes.js';

const MINUTE = 60_000;
const SLEEPER = ['sh', '-c', 'echo $$; exec sleep 100'];
const world = useClockedWorld({
  exec: { interactive: { maxSeconds: 900 } },
  tokens: tokenSettings(),
  identitySeconds: 800,
});
beforeAll(() => world.apply([shellTemplate()]));

async function setUp(token = () => world.tokens.owner) {
  const name = world.uniqueName();
  const agent = await startInProcess(world.clock, 'sleep 100', { token: controlToken(name) });
  const app = await world.add({ name, template: 'shell', backends: [agent] });
  const balancer = await startBalancer(world, world.gateway.port);
  const clientOf = async (server, token) => new Client({ server, token: await token });
  return {
    app,
    balancer,
    client: await clientOf(balancer.url, token(name)),
    direct: await clientOf(world.gateway.url, world.tokens.owner),
  };
}

/** In steps, so that heartbeats arrive. */
async function pass(ms, stepMs = 5000) {
  for (let left = ms; left > 0; left -= stepMs) await world.pass(Math.min(left, stepMs));
}

async function startSleeper(client, app, options) {
  const command = await client.spawn(app.ref, SLEEPER, options);
  const pid = Number(await until(() => command.stdout.read()));
  await world.pass(100);
  return { command, pid };
}

const ended = (pid) => world.clock.runUntil(until(() => !isRunning(pid), 5000));

test('a session goes on after 30 s in which the network drops every packet', async () => {
  const { app, balancer, client } = await setUp();
  const command = await client.spawn(app.ref, ['cat'], { stdin: true });
  command.stdin.write('before ');
  await until(() => command.stdout.readableLength);
  balancer.drop();
  command.stdin.write('during ');
  await pass(30_000);
  balancer.isDropping = false;
  command.stdin.end('after');
  const outcome = Promise.all([buffer(command.stdout).then(String), command.exited]);
  expect(await world.clock.runUntil(outcome, 200)).toEqual(['before during after', 0]);
});

test('a command waits 10 minutes for its caller, who tries for as long', async () => {
  const { app, balancer, client } = await setUp();
  const { command, pid } = await startSleeper(client, app);
  balancer.stop();
  await world.pass(1);
  await pass(10 * MINUTE - 5000, MINUTE / 2);
  expect([isRunning(pid), await Promise.race([command.exited, 'waiting'])]).toEqual([true, 'waiting']);
  await pass(10_000);
  await ended(pid);
  await expect(world.clock.runUntil(command.exited)).rejects.toThrow(/could not be made again/);
});

test('a detached command is ended at maxSeconds, with no one attached', async () => {
  const { app, direct } = await setUp();
  const { id } = await direct.startCommand(app.ref, SLEEPER);
  const stateNow = async () => (await direct.listCommands(app.ref)).find((each) => each.id === id).state;
  await pass(899_000, MINUTE / 2);
  expect(await stateNow()).toBe('running');
  await world.pass(1000);
  await expect.poll(stateNow).toBe('timed_out');
});

test('the end of a token for one instance ends its session and its command', async () => {
  const token = async (name) => (await makeToken(world, { name, expirationSeconds: 10 })).token;
  const { app, client } = await setUp(token);
  const { command, pid } = await startSleeper(client, app);
  await pass(11_000);
  await expect(command.exited).rejects.toThrow(/token has expired/);
  await ended(pid);
});

test('the end of a token that a client would renew leaves the command for the next one', async () => {
  const { app, client, direct } = await setUp(async () => (await makeToken(world, {})).token);
  const { command } = await startSleeper(client, app);
  await pass(801_000, 10_000);
  await expect(world.clock.runUntil(command.exited)).rejects.toMatchObject({ status: 401 });
  expect(await direct.listCommands(app.ref)).toMatchObject([{ id: command.id, state: 'running' }]);
});

test('a caller who attaches and stops reading holds a detached command back only for seconds', async () => {
  const { app, direct } = await setUp();
  const script = 'read -r _; head -c 30000000 /dev/zero';
  const { id } = await direct.startCommand(app.ref, ['sh', '-c', script], { stdin: true });
  let missed = 0;
  const viewer = await direct.attach(app.ref, id, { onMissed: (bytes) => (missed += bytes) });
  viewer.stdin.write('\n');
  await until(() => viewer.stdout.readableLength > 1_000_000);
  await pass(7000, 1000);
  await until(async () => (await direct.listCommands(app.ref))[0].state === 'succeeded');
  const { length } = await world.clock.runUntil(buffer(viewer.stdout));
  expect([missed > 0, length + missed]).toEqual([true, 30_000_000]);
});

test('a caller who attaches and reads slowly loses nothing', async () => {
  const { app, direct } = await setUp();
  const { id } = await direct.startCommand(app.ref, ['sh', '-c', 'read -r _; head -c 20000000 /dev/zero'], {
    stdin: true,
  });
  const viewer = await direct.attach(app.ref, id);
  viewer.stdin.write('\n');
  await until(() => viewer.stdout.readableLength > 1_000_000);
  for (let second = 0; second < 10; second++) {
    viewer.stdout.read(10_000);
    await world.pass(1000);
  }
  expect((await world.clock.runUntil(buffer(viewer.stdout))).length).toBe(20_000_000 - 100_000);
});

test('a command whose starter has gone silent does not hold up a caller who attaches', async () => {
  const { app, balancer, client, direct } = await setUp();
  const stop = new AbortController();
  const argv = ['sh', '-c', 'read -r _; head -c 20000000 /dev/zero'];
  const { id } = await client.spawn(app.ref, argv, { stdin: true, signal: stop.signal });
  await world.pass(100);
  balancer.drop();
  await pass(20_000);
  const viewer = await direct.attach(app.ref, id);
  viewer.stdin.write('\n');
  expect((await world.clock.runUntil(buffer(viewer.stdout))).length).toBe(20_000_000);
  stop.abort();
});

test('a block looks again in an agent that gave no answer', async () => {
  const name = world.uniqueName();
  const agent = await startInProcess(world.clock, 'sleep 100', { token: controlToken(name) });
  const toAgent = await startBalancer(world, agent.execPort);
  const app = await world.add({ name, template: 'shell', backends: [{ ...agent, execPort: toAgent.port }] });
  const starter = await world.addGateway();
  const client = new Client({ server: starter.url, token: world.tokens.owner });
  const { id } = await client.startCommand(app.ref, SLEEPER);
  const pid = await until(async () => Number((await client.readOutput(app.ref, id)).output));
  await starter.stop();
  toAgent.toPort = 1;
  app.objects[0].metadata.annotations = { 'sluice.dev/blocked': 'unpaid' };
  await world.apply([app.objects[0]]);
  await pass(4000, 200);
  toAgent.toPort = agent.execPort;
  await pass(10_000, 1000);
  await ended(pid);
});
