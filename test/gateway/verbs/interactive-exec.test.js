import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { execIn, RUN } from '../../support/agent/exec.js';
import { controlToken, RULES, template } from '../../support/gateway/manifests.js';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { SUCCESS, sessionsIn, shellTemplate, V4, V5 } from '../../support/gateway/sessions.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { clientFrame, WEBSOCKET_HEADERS } from '../../support/net/frames.js';
import { until } from '../../support/processes.js';

const EXEC = '/components/main/exec?command=sh';
const world = useFilesWorld({ recheckSeconds: 1 });
const { open, addScripted, connect } = sessionsIn(world);
const failure = (cause) => ({ metadata: {}, status: 'Failure', message: expect.stringMatching(cause) });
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

describe('a cut session never looks like exit 0', () => {
  test.each([
    ['the agent’s connection breaks', (agent) => agent.terminate(), /was cut/],
    ['the agent closes with no Status', (agent) => agent.close(1000), /was cut/],
    ['the Status is not JSON', (agent) => agent.say(3, 'done'), /unknown way/],
    [
      'a failure has the code 256',
      (agent) => agent.say(3, '{"details":{"causes":[{"reason":"ExitCode","message":"256"}]}}'),
      /unknown way/,
    ],
    ['the Status is too long', (agent) => agent.say(3, SUCCESS.padEnd(9000)), /over 8192 bytes/],
    ['the agent’s frame is malformed', (agent) => agent.socket.write(Buffer.of(0xf2, 0)), /was cut/],
  ])('when %s', async (_name, misbehave, cause) => {
    const { caller, agent } = await connect(app);
    misbehave(agent);
    expect(await caller.status()).toEqual(failure(cause));
  });

  test.each([
    [404, /no interactive exec/],
    [401, /control token/],
    [431, /too long/],
    [500, /agent refused/],
  ])('when the agent answers %i', async (status, cause) => {
    const old = await addScripted();
    old.workload.handleUpgrade = (_request, socket) =>
      socket.end(`HTTP/1.1 ${status} No\r\nContent-Length: 0\r\n\r\n`);
    expect(await (await open(old.at(EXEC))).status()).toEqual(failure(cause));
  });

  test.each([
    [
      'a wrong Sec-WebSocket-Accept',
      (lines) => lines.replace(/Accept: .*/, `Accept: ${btoa('x'.repeat(20))}`),
    ],
    ['no Sec-WebSocket-Accept', (lines) => lines.replace(/Sec-WebSocket-Accept.*\r\n/, '')],
    ['another subprotocol', (lines) => lines.replace(V5, 'chat')],
    [
      'an extension',
      (lines) => lines.replace('\r\n', '\r\nSec-WebSocket-Extensions: permessage-deflate\r\n'),
    ],
    ['another protocol', (lines) => lines.replace('websocket', 'other')],
  ])('when the agent’s 101 has %s', async (_name, change) => {
    const odd = await addScripted();
    const { handleUpgrade } = odd.workload;
    odd.workload.handleUpgrade = (request, socket, head) => {
      socket.write = (lines) => socket.end(change(lines));
      handleUpgrade(request, socket, head);
    };
    expect(await (await open(odd.at(EXEC))).status()).toEqual(failure(/handshake is not valid/));
  });

  test('when the Template takes interactive exec away', async () => {
    await world.apply([shellTemplate('changing')]);
    const { caller } = await connect(await addScripted({ template: 'changing' }));
    await world.apply([template('changing')]);
    expect(await caller.status()).toEqual(failure(/sluice.dev\/interactive/));
  });
});

describe('a malformed message ends that session only', () => {
  let bystander;
  beforeAll(async () => {
    bystander = await connect(app);
    return () => bystander.caller.terminate();
  });

  async function expectBystanderServed() {
    const word = world.uniqueName();
    bystander.agent.say(1, word);
    await expect.poll(() => `${bystander.caller.heard(1)}`).toContain(word);
  }

  test.each([
    ['on stdout', 1, 'x', /channel 1/],
    ['that forges a Status', 3, SUCCESS, /channel 3/],
    ['on an unknown channel', 9, 'x', /channel 9/],
    ['that is an endless resize', 4, 'x'.repeat(100_000), /over 8192 bytes/],
  ])('one %s', async (_name, channel, data, cause) => {
    const { caller, agent } = await connect(app);
    caller.say(channel, data);
    expect(await caller.status()).toEqual(failure(cause));
    await agent.closed;
    expect(agent.messages).toEqual([]);
    await expectBystanderServed();
  });

  test('a frame with a reserved bit', async () => {
    const index = app.agents.length;
    const socket = await world.raw('GET', app.at(EXEC), {
      ...WEBSOCKET_HEADERS,
      'Sec-WebSocket-Protocol': V5,
    });
    const agent = await until(() => app.agents[index]);
    socket.write(clientFrame(0xc2, Buffer.of(0)));
    await Promise.all([socket.ended, agent.closed]);
    expect(socket.received).toContain('\x03\xeaa frame has a reserved bit');
    await expectBystanderServed();
  });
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

describe('the gateway’s own bounds', () => {
  const bounded = useFilesWorld({
    exec: { interactive: { maxSeconds: 3, idleSeconds: 1, maxBytes: 1000 } },
    limits: { execsPerCaller: 4 },
  });
  const sessions = sessionsIn(bounded);
  beforeAll(() => bounded.apply([shellTemplate()]));

  /** How a session ends in which `act` happens five times a second. */
  async function endingWith(own, act) {
    const ends = await sessions.connect(own);
    const timer = setInterval(act, 200, ends);
    return ends.caller.status().finally(() => clearInterval(timer));
  }

  describe('in time', () => {
    let endings;
    beforeAll(async () => {
      const apps = [await sessions.addScripted(), await sessions.addScripted(), await sessions.addScripted()];
      endings = await Promise.all([
        endingWith(apps[0], ({ caller, agent }) => {
          for (const end of [caller, agent]) end.ping();
          caller.say(4, '{"Width":1,"Height":1}');
          caller.say(0);
        }),
        endingWith(apps[1], ({ caller }) => caller.say(0, 'x')),
        endingWith(apps[2], ({ agent }) => agent.say(1, 'x')),
      ]);
    });

    test('pings and resizes do not put off idleSeconds', () =>
      expect(endings[0]).toEqual(failure(/idleSeconds/)));
    test('input puts it off, until maxSeconds', () => expect(endings[1]).toEqual(failure(/maxSeconds/)));
    test('output puts it off, until maxSeconds', () => expect(endings[2]).toEqual(failure(/maxSeconds/)));
  });

  test('maxBytes counts both ways, and no byte past it is passed on', async () => {
    const { caller, agent } = await sessions.connect(await sessions.addScripted());
    caller.say(0, 'x'.repeat(600));
    await until(() => agent.messages.length);
    agent.say(1, 'x'.repeat(400));
    agent.say(1, 'y');
    agent.say(3, SUCCESS);
    expect(await caller.status()).toEqual(failure(/maxBytes/));
    expect(`${caller.heard(1)}`).toBe('x'.repeat(400));
  });

  test('sessions count against the exec limits, until they end', async () => {
    const own = await sessions.addScripted();
    const callers = await Promise.all([1, 2, 3, 4].map(() => sessions.open(own.at(EXEC))));
    expectRefusal(await execIn(bounded).exec(own, RUN), 429, 'limit', /exec calls/);
    await Promise.all(callers.map(({ closed }) => closed));
    (await sessions.open(own.at(EXEC))).terminate();
  });
});

describe('a tenant with several tokens', () => {
  const users = ['owner', 'second', 'third'];
  const limited = useFilesWorld(
    { limits: { execs: 4, execsPerCaller: 1 } },
    Object.fromEntries([...users, 'fourth'].map((user) => [user, RULES.owner])),
  );
  const { addScripted, open } = sessionsIn(limited);
  const as = (user) => ({ token: limited.tokens[user] });
  const askFor = (own) =>
    limited.send(own.at(EXEC), {
      ...as('fourth'),
      headers: { ...WEBSOCKET_HEADERS, 'Sec-WebSocket-Protocol': V5 },
    });
  const held = [];
  let apps;

  beforeAll(async () => {
    await limited.apply([shellTemplate()]);
    apps = [await addScripted(), await addScripted(), await addScripted(), await addScripted()];
    for (const [index, user] of users.entries()) held.push(await open(apps[index].at(EXEC), as(user)));
  });
  afterAll(() => {
    for (const socket of held) socket.terminate();
  });

  test('gets no more sessions on one instance than one caller does', async () => {
    expectRefusal(await askFor(apps[0]), 429, 'limit', /sessions at once for one instance/);
  });

  test('cannot fill limits.execs with sessions', async () => {
    expectRefusal(await askFor(apps[3]), 503, 'limit', /3 exec sessions at once/);
  });
});
