import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, test } from 'vitest';
import { execIn } from '../../support/agent/exec.js';
import { podPath, sessionsIn, shellTemplate } from '../../support/gateway/sessions.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { send } from '../../support/net/http.js';
import { until } from '../../support/processes.js';

const world = useFilesWorld({ records: { argv: true } });
const { exec, scripted } = execIn(world);
const { open, addScripted, connect } = sessionsIn(world);
const ARGV = ['login', '--password', 'private-word'];
const DONE = { state: 'failed', exitCode: 3 };
let discreet;

const start = (app, options, argv = ARGV) =>
  exec(app, { action: 'start', argv }, { headers: { 'Idempotency-Key': 'key' }, ...options });
const poll = (app, { json: { sessionID } }, options) => exec(app, { action: 'poll', sessionID }, options);

/** A command's records, once `calls` of its object's calls have ended. */
async function recordsOf(app, calls, gateway = world.gateway) {
  const of = (kind) => gateway.logs().filter(({ instance, msg }) => instance === app.name && msg === kind);
  await until(() => of('access').length >= calls);
  // A record can be in the log's next write.
  await sleep(100);
  return of('exec');
}
const eventsOf = async (...args) => (await recordsOf(...args)).map(({ event }) => event);

/** An instance whose agent answers with its `result`. */
async function addAgent(result) {
  const app = await scripted(() => app.result);
  return Object.assign(app, { result });
}

beforeAll(async () => {
  await world.apply([shellTemplate()]);
  discreet = await world.addGateway({ records: {} });
});

describe.concurrent('a bounded command', () => {
  test('leaves a start and a finish that say who ran what', async () => {
    const app = await addAgent(DONE);
    const { json, headers } = await exec(app, { action: 'run', argv: ARGV });
    const id = headers['x-request-id'];
    const both = {
      id,
      user: 'owner',
      component: 'main',
      session: json.sessionID,
      argv: ARGV,
      interactive: false,
    };
    expect(await recordsOf(app, 1)).toMatchObject([
      { ...both, event: 'start' },
      { ...both, event: 'finish', ...DONE, durationMs: expect.any(Number) },
    ]);
  });

  test('is recorded when it comes through the Pod view', async () => {
    const app = await addAgent(DONE);
    const { handle } = app.workload;
    app.workload.handle = (request, response) =>
      request.url === '/status' ? response.end() : handle(request, response);
    await open(podPath(app, '/exec?command=ls'));
    expect(await recordsOf(app, 1)).toMatchObject([{ argv: ['ls'], component: 'main' }, DONE]);
  });

  test('is recorded once, however often it is retried and polled', async () => {
    const app = await addAgent({ state: 'running' });
    for (const result of [app.result, app.result, DONE, DONE]) {
      app.result = result;
      await poll(app, await start(app));
    }
    expect(await eventsOf(app, 8)).toEqual(['start', 'finish']);
  });

  test('is recorded again if its agent has forgotten it, and runs it again', async () => {
    const app = await addAgent(DONE);
    await start(app);
    app.result = { state: 'running' };
    await start(app);
    expect(await eventsOf(app, 2)).toEqual(['start', 'finish', 'start']);
  });

  test('is recorded though it takes the key of one that seemed to be running', async () => {
    const app = await addAgent({ state: 'running' });
    for (const program of ['first', 'second']) await start(app, {}, [program]);
    expect(await recordsOf(app, 2)).toMatchObject([{ argv: ['first'] }, { argv: ['second'] }]);
  });

  test('gets one finish, with no duration, on a replica that only saw it end', async () => {
    const app = await addAgent({ state: 'running' });
    const started = await start(app);
    app.result = DONE;
    for (const _ of [1, 2]) await poll(app, started, { url: discreet.url });
    await start(app, { url: discreet.url });
    const records = await recordsOf(app, 3, discreet);
    expect(records).toMatchObject([{ event: 'finish', session: started.json.sessionID, ...DONE }]);
    expect(records[0]).not.toHaveProperty('durationMs');
  });

  test('has no record if the agent refuses it', async () => {
    const app = await scripted((_message, response) => response.writeHead(429).end());
    await start(app);
    expect(await recordsOf(app, 1)).toEqual([]);
  });

  test('has an unconfirmed start, and no finish, if the agent does not answer', async () => {
    const app = await scripted((_message, response) => response.destroy());
    await exec(app, { action: 'run', argv: ARGV });
    expect(await recordsOf(app, 1)).toMatchObject([{ event: 'start', argv: ARGV, unconfirmed: true }]);
  });

  test('has its arguments cut at 16 KiB, and says so', async () => {
    const app = await addAgent(DONE);
    await start(app, {}, Array(10).fill('x'.repeat(4000)));
    const [{ argv, argvTruncated }] = await recordsOf(app, 1);
    expect([argv.join('').length, argvTruncated]).toEqual([16_384, true]);
  });
});

describe.concurrent('an interactive command', () => {
  test('leaves a start and a finish with its exit code', async () => {
    const app = await addScripted();
    const { agent } = await connect(app);
    agent.say(3, JSON.stringify({ details: { causes: [{ reason: 'ExitCode', message: '3' }] } }));
    const both = { user: 'owner', argv: ['sh'], interactive: true, session: expect.any(String) };
    expect(await recordsOf(app, 1)).toMatchObject([
      { ...both, event: 'start' },
      { ...both, event: 'finish', ...DONE },
    ]);
  });

  test('is canceled when its caller leaves', async () => {
    const app = await addScripted();
    (await connect(app, { path: podPath(app, '/exec?command=sh') })).caller.terminate();
    expect(await recordsOf(app, 1)).toMatchObject([{ event: 'start' }, { state: 'canceled' }]);
  });

  test('has no finish if the connection to its agent breaks', async () => {
    const app = await addScripted();
    (await connect(app)).agent.terminate();
    expect(await eventsOf(app, 1)).toEqual(['start']);
  });
});

test('by default, only the program reaches the log', async () => {
  const app = await addAgent(DONE);
  const { url } = discreet;
  await start(app, { url });
  await exec(app, { action: 'run', argv: [...ARGV, 1] }, { url });
  await send(url, podPath(app, '/exec?command=login&command=private-word'), { token: world.tokens.owner });
  expect(await recordsOf(app, 3, discreet)).toMatchObject([{ argv: ['login'] }, { argv: ['login'] }]);
  expect(discreet.stdout).not.toContain('private-word');
});
