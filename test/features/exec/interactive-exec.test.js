import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { execIn, RUN } from '../../support/agent/exec.js';
import { RULES, template } from '../../support/gateway/manifests.js';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { SUCCESS, sessionsIn, shellTemplate, V5 } from '../../support/gateway/sessions.js';
import { useClockedWorld, useFilesWorld } from '../../support/gateway/use-world.js';
import { clientFrame, WEBSOCKET_HEADERS } from '../../support/net/frames.js';
import { until } from '../../support/processes.js';

const EXEC = '/components/main/exec?command=sh';
const world = useClockedWorld({ recheckSeconds: 30 });
const { open, addScripted, connect } = sessionsIn(world);
const failure = (cause) => ({ metadata: {}, status: 'Failure', message: expect.stringMatching(cause) });

let app;
beforeAll(async () => {
  await world.apply([shellTemplate()]);
  app = await addScripted();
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

  test('when the Template takes interactive exec away, within recheckSeconds', async () => {
    await world.apply([shellTemplate('changing')]);
    const { caller } = await connect(await addScripted({ template: 'changing' }));
    await world.apply([template('changing')]);
    expect(await world.within(30_000, caller.status())).toEqual(failure(/sluice.dev\/interactive/));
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

describe('the gateway’s own bounds', () => {
  const bounded = useFilesWorld(
    {
      exec: { interactive: { maxSeconds: 30, idleSeconds: 10, maxBytes: 1000 } },
      limits: { execsPerCaller: 4 },
    },
    RULES,
    world.clock,
  );
  const sessions = sessionsIn(bounded);
  beforeAll(() => bounded.apply([shellTemplate()]));

  /** How a session ends at `seconds`, if `act` happens in each second before. */
  async function endingAt(seconds, act) {
    const ends = await sessions.connect(await sessions.addScripted());
    for (let second = 1; second < seconds; second++) {
      await bounded.gateway.pass(1000);
      act(ends);
    }
    return bounded.gateway.after(1000, ends.caller.status());
  }

  test('pings and resizes do not put off idleSeconds', async () => {
    const ending = await endingAt(10, ({ caller, agent }) => {
      for (const end of [caller, agent]) end.ping();
      caller.say(4, '{"Width":1,"Height":1}');
      caller.say(0);
    });
    expect(ending).toEqual(failure(/idleSeconds/));
  });

  test.each([
    ['input', ({ caller }) => caller.say(0, 'x')],
    ['output', ({ agent }) => agent.say(1, 'x')],
  ])('%s puts it off, until maxSeconds', async (_name, act) => {
    expect(await endingAt(30, act)).toEqual(failure(/maxSeconds/));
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
    await until(() => own.agents.length === 4);
    await bounded.gateway.after(10_000, Promise.all(callers.map(({ closed }) => closed)));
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
