import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, test } from 'vitest';
import { controlToken } from '../../support/gateway/manifests.js';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { SUCCESS, sessionsIn, shellTemplate, V4, V5 } from '../../support/gateway/sessions.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { WEBSOCKET_HEADERS } from '../../support/net/frames.js';
import { until } from '../../support/processes.js';

const EXEC = '/components/main/exec?command=sh';
const world = useFilesWorld();
const { open, addScripted, connect } = sessionsIn(world);
const refusal = (status, cause) => ({ status, text: expect.stringMatching(cause) });

let app;
beforeAll(async () => {
  await world.apply([shellTemplate()]);
  app = await addScripted();
});

describe.each([V5, V4])('a session in %s', (protocol) => {
  const bytes = randomBytes(300_000);
  let caller;
  let agent;
  beforeAll(async () => {
    const path = app.at('/components/main/exec?command=sh&command=a%3Bb+c&stdin=True&tty=true');
    ({ caller, agent } = await connect(app, { path, protocols: ['channel.k8s.io', protocol] }));
    caller.say(0, bytes);
    await until(() => agent.heard(0).length === bytes.length);
    caller.say(4, '{"Width":80,"Height":24}');
    await until(() => agent.heard(4).length);
    agent.say(1, bytes);
    agent.say(2, 'warning');
    agent.say(3, JSON.stringify({ details: { causes: [{ reason: 'ExitCode', message: '7' }] } }));
    await caller.closed;
  });

  test('agrees on that protocol', () => expect(caller.protocol).toBe(protocol));

  test('gives the agent the command and the control token, and not the caller’s', () => {
    expect(agent.request.url).toBe('/exec?command=sh&command=a%3Bb+c&stdin=true&tty=true');
    expect(agent.request.headers['x-sandbox-control-token']).toBe(controlToken(app.name));
    expect(agent.request.rawHeaders.join()).not.toContain(world.tokens.owner);
  });

  test('carries any bytes both ways', () => {
    expect([agent.heard(0).equals(bytes), caller.heard(1).equals(bytes)]).toEqual([true, true]);
    expect(`${caller.heard(2)}`).toBe('warning');
  });

  test('carries a resize', () => expect(`${agent.heard(4)}`).toBe('{"Width":80,"Height":24}'));

  test('ends with the exit code, after all output', async () => {
    expect(caller.messages.at(-1)[0]).toBe(3);
    expect((await caller.status()).details.causes).toEqual([{ reason: 'ExitCode', message: '7' }]);
  });
});

test('a caller who leaves while the agent is being reached leaves no command running', async () => {
  const slow = await addScripted();
  const accept = slow.workload.handleUpgrade;
  const headers = { ...WEBSOCKET_HEADERS, 'Sec-WebSocket-Protocol': V5 };
  const arrival = new Promise((resolve) => (slow.workload.handleUpgrade = (...upgrade) => resolve(upgrade)));
  const caller = await world.raw('GET', slow.at(EXEC), headers);
  const upgrade = await arrival;
  await until(() => caller.received.startsWith('HTTP/1.1 101'));
  caller.end();
  await sleep(100);
  accept(...upgrade);
  await expect.poll(() => slow.agents[0]?.socket.destroyed).toBe(true);
});

test('the end of stdin reaches the agent', async () => {
  const { caller, agent } = await connect(app);
  caller.say(255, [0]);
  await expect.poll(() => agent.messages).toEqual([Buffer.of(255, 0)]);
  caller.terminate();
});

test('a stream that the caller has turned off is not sent', async () => {
  const { caller, agent } = await connect(app, { path: app.at(`${EXEC}&stderr=False`) });
  for (const channel of [2, 1]) agent.say(channel, 'text');
  agent.say(3, SUCCESS);
  await caller.closed;
  expect(caller.messages.map(([channel]) => channel)).toEqual([1, 3]);
});

test('the agent’s connection ends when the caller leaves', async () => {
  const { caller, agent } = await connect(app);
  caller.terminate();
  expect((await agent.closed)[0]).toBe(1006);
});

test('a session is recorded with its bytes, and without its command', async () => {
  const own = await addScripted();
  const { caller, agent } = await connect(own, { path: own.at(`${EXEC}&command=private&stdin=true`) });
  caller.say(0, 'abc');
  await until(() => agent.messages.length);
  agent.say(1, 'defg');
  agent.say(3, SUCCESS);
  const record = await until(() => world.gateway.records().find(({ instance }) => instance === own.name));
  expect(record).toMatchObject({
    user: 'owner',
    type: 'exec',
    outcome: 'completed',
    bytesIn: 3,
    bytesOut: 4,
  });
  expect(JSON.stringify(record)).not.toContain('private');
});

describe('a session is refused', () => {
  test('without the right to exec', async () => {
    await expect(open(app.at(EXEC), { token: world.tokens.reader })).rejects.toMatchObject(
      refusal(403, /create.*instances\/exec/),
    );
  });

  test('where the Template does not list the component', async () => {
    await expect(open((await world.add()).at(EXEC))).rejects.toMatchObject(
      refusal(400, /sluice.dev\/interactive/),
    );
  });

  test('while the instance is not ready', async () => {
    const pending = await addScripted({ status: { phase: 'Pending' } });
    await expect(open(pending.at(EXEC))).rejects.toMatchObject(refusal(503, /not ready/));
  });

  test.each([
    ['with no program', '?stdin=true', [V5], /name a program/],
    ['with NUL in an argument', '?command=a%00', [V5], /NUL/],
    ['in an older protocol', '?command=sh', ['v3.channel.k8s.io'], /v5.channel/],
  ])('%s', async (_name, query, protocols, cause) => {
    await expect(open(app.at(`/components/main/exec${query}`), { protocols })).rejects.toMatchObject(
      refusal(400, cause),
    );
  });

  test('with a Status when its head is past the limit', async () => {
    const path = app.at(`${EXEC}&command=${'x'.repeat(66_000)}`);
    expectRefusal(await world.send(path, { headers: WEBSOCKET_HEADERS }), 414, 'parse', /64 KiB/);
  });
});

test('one argument may be longer than bounded exec allows', async () => {
  const { caller, agent } = await connect(app, { path: app.at(`${EXEC}&command=${'x'.repeat(12_000)}`) });
  expect(agent.request.url).toContain('x'.repeat(12_000));
  caller.terminate();
});

describe('backpressure', () => {
  const MIB = Buffer.alloc(1 << 20);
  const TOTAL = 48;

  /** Sends more than the kernel's buffers hold, and gives what is still unsent when the flow has stopped. */
  async function fill(from, to, channel) {
    to.pause();
    for (let count = 0; count < TOTAL; count++) from.say(channel, MIB);
    let before;
    do {
      before = from.bufferedAmount;
      await sleep(300);
    } while (from.bufferedAmount !== before);
    return before;
  }

  test.each([
    ['a caller who does not read stops the agent', 'agent', 'caller', 1],
    ['an agent that does not read stops the caller', 'caller', 'agent', 0],
  ])('%s, and nothing is lost', async (_name, from, to, channel) => {
    const ends = await connect(app);
    expect(await fill(ends[from], ends[to], channel)).toBeGreaterThan(16 * MIB.length);
    ends[to].resume();
    const received = () => ends[to].messages.reduce((sum, { length }) => sum + length - 1, 0);
    await expect.poll(received).toBe(TOTAL * MIB.length);
    ends.caller.terminate();
  });
});
