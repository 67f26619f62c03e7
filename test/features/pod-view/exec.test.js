import { beforeAll, describe, expect, test } from 'vitest';
import { execIn } from '../../support/agent/exec.js';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { podPath, sessionsIn, shellTemplate } from '../../support/gateway/sessions.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { until } from '../../support/processes.js';

const world = useFilesWorld();
const { open, addScripted, connect } = sessionsIn(world);
const { scripted } = execIn(world);
const failure = (cause) => ({ metadata: {}, status: 'Failure', message: expect.stringMatching(cause) });

/** An instance with only bounded exec. Its agent gives `results` in turn, and its `process` verb gives `status`. */
async function addBounded(results, status = {}) {
  const app = await scripted(() => (results.length > 1 ? results.shift() : results[0]));
  const { handle } = app.workload;
  app.workload.handle = (request, response) =>
    request.url === '/status' ? response.end(JSON.stringify(status)) : handle(request, response);
  return app;
}

async function exec(app, query = 'command=ls') {
  const caller = await open(podPath(app, `/exec?${query}`));
  return { status: await caller.status(), stdout: `${caller.heard(1)}`, stderr: `${caller.heard(2)}` };
}

beforeAll(() => world.apply([shellTemplate()]));

test('a listed component runs every command as a session', async () => {
  const app = await addScripted();
  const { caller, agent } = await connect(app, { path: podPath(app, '/exec?command=ls&container=main') });
  expect(agent.request.url).toBe('/exec?command=ls');
  caller.terminate();
});

describe('with only bounded exec', () => {
  test('output arrives once, and then the exit code', async () => {
    const app = await addBounded([
      { state: 'running', stdout: 'a' },
      { state: 'failed', exitCode: 3, stdout: 'ab', stderr: 'c' },
    ]);
    const causes = [{ reason: 'ExitCode', message: '3' }];
    expect(await exec(app)).toMatchObject({ stdout: 'ab', stderr: 'c', status: { details: { causes } } });
  });

  test('a character that a poll has split arrives whole', async () => {
    const app = await addBounded([
      { state: 'running', stdout: 'caf\ufffd' },
      { state: 'succeeded', stdout: 'café' },
    ]);
    expect(await exec(app)).toMatchObject({ stdout: 'café', status: { status: 'Success' } });
  });

  test.each([
    ['cut output', { state: 'succeeded', truncated: true }, /cut at 262144 .*cp.*sluice.dev\/interactive/],
    [
      'output that is not UTF-8',
      { state: 'succeeded', invalidUtf8: true },
      /UTF-8.*cp.*sluice.dev\/interactive/,
    ],
    ['a timeout', { state: 'timed_out', exitCode: 0 }, /timed out after 120 s/],
    ['a cancel', { state: 'canceled' }, /canceled/],
  ])('%s is a failure that says so', async (_name, result, cause) => {
    expect((await exec(await addBounded([result]))).status).toEqual(failure(cause));
  });

  test('output stops before the first damaged byte, though the agent does not report it', async () => {
    const app = await addBounded([{ state: 'succeeded', stdout: 'good\ufffdrest' }]);
    expect(await exec(app)).toMatchObject({ stdout: 'good', status: failure(/UTF-8/) });
  });

  test.each([0, 256, -1])('a failure with the code %i is not exit 0', async (exitCode) => {
    const { status } = await exec(await addBounded([{ state: 'failed', exitCode }]));
    expect(status.details.causes[0].message).toMatch(/^(1|255)$/);
  });

  test('the agent is sent the revision that it has synced, as Faros’ requires', async () => {
    const source = { sourceRevision: 4, sourceDigest: 'a'.repeat(64) };
    const app = await addBounded([{ state: 'succeeded' }], source);
    await exec(app);
    expect(app.messages).toMatchObject([{ argv: ['ls'], ...source }]);
  });

  test('a revision that is not valid does not stop the command', async () => {
    const app = await addBounded([{ state: 'succeeded' }], { sourceRevision: 'main', sourceDigest: 7 });
    expect((await exec(app)).status.status).toBe('Success');
  });

  test.each([
    ['too many arguments', 'command=x&'.repeat(65)],
    ['too long an argument', `command=${'x'.repeat(4097)}`],
  ])('a command with %s is told the bound, and what lifts it', async (_name, query) => {
    expect((await exec(await addBounded([]), query)).status).toEqual(
      failure(/at most 64 arguments, of 4096 bytes each.*sluice.dev\/interactive/),
    );
  });

  test('the command is cancelled when the caller leaves', async () => {
    const app = await addBounded([{ state: 'running' }]);
    const caller = await open(podPath(app, '/exec?command=ls'));
    await until(() => app.messages.length);
    caller.terminate();
    await expect.poll(() => app.messages.at(-1).action).toBe('cancel');
  });

  test('the command is recorded, though it came as a GET', async () => {
    const app = await addBounded([{ state: 'succeeded' }]);
    await exec(app);
    await expect
      .poll(() => world.gateway.records().find(({ instance }) => instance === app.name))
      .toMatchObject({ user: 'owner', type: 'exec', component: 'main', verb: 'exec', outcome: 'completed' });
  });
});

describe('kubectl’s retry with SPDY hears what is really wrong', () => {
  const headers = { Connection: 'Upgrade', Upgrade: 'SPDY/3.1' };
  const retry = (app, query, user = 'owner') =>
    world.send(podPath(app, `/exec?command=sh${query}`), {
      method: 'POST',
      headers,
      token: world.tokens[user],
    });

  test('a missing right', async () => {
    expectRefusal(
      await retry(await world.add(), '&stdin=true', 'reader'),
      403,
      'authorize',
      /instances\/exec/,
    );
  });

  test.each(['stdin', 'tty'])('%s where there is no interactive exec', async (flag) => {
    expectRefusal(
      await retry(await world.add(), `&${flag}=true`),
      400,
      'method',
      /cp.*sluice.dev\/interactive/,
    );
  });

  test('an unknown container', async () => {
    expectRefusal(await retry(await world.add(), '&container=db'), 400, 'contract', /one of: main/);
  });

  test('an instance that is not ready', async () => {
    expectRefusal(
      await retry(await world.add({ status: { phase: 'Pending' } }), ''),
      503,
      'resolve',
      /not ready/,
    );
  });

  test.each(['app', 'shell'])(
    'only then SPDY itself, and nothing runs, in the Template %s',
    async (template) => {
      const app = await world.add({ template });
      expectRefusal(await retry(app, ''), 400, 'method', /SPDY/);
      expect(app.workload.requests).toEqual([]);
    },
  );
});
