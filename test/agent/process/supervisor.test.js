import { beforeAll, describe, expect, test } from 'vitest';
import { startAgent } from '../../support/agent/agent.js';
import { agentForTest, useAgent } from '../../support/agent/use-agent.js';
import { send } from '../../support/net/http.js';
import { isRunning, until } from '../../support/processes.js';

describe('a new variable and a restart, of a group that ignores SIGTERM', () => {
  const agent = useAgent('trap "" TERM; sleep 100 & echo "$! $GREETING"; wait');
  let child;
  let before;
  let updated;
  let restarted;
  beforeAll(async () => {
    child = Number(await until(agent.logs));
    before = await agent.status();
    updated = await agent.post('/env', { env: { GREETING: 'hello' } });
    restarted = await agent.post('/restart');
  });

  test('setting the variable restarts nothing by itself', () => {
    expect(updated.json).toEqual({ phase: 'EnvUpdated', applied: ['GREETING'], restarted: false });
  });

  test('the restart ends the whole group', () => {
    expect([restarted.json, isRunning(child)]).toEqual([{ restarted: true, running: true }, false]);
  });

  test('the status shows a new attempt, and how the last one ended', async () => {
    expect(await agent.status()).toMatchObject({
      running: true,
      exitCode: 137,
      attemptID: expect.not.stringContaining(before.attemptID),
    });
  });

  test('the log goes on, and shows the variable', async () => {
    await expect.poll(agent.logs).toMatch(new RegExp(`^${child} \\n(\\[sluice].*\\n){2}\\d+ hello\\n$`));
  });
});

test('a command that is down keeps its exit code', async () => {
  const agent = await agentForTest('exit 3');
  await expect.poll(agent.status).toMatchObject({ running: false, exitCode: 3 });
});

test('"restart: auto" restarts only a command that is down', async () => {
  const agent = await agentForTest('test -e ready && exec sleep 100; exit 3');
  await expect.poll(agent.status).toMatchObject({ running: false });
  const sync = { files: [{ path: 'ready', content: '' }], restart: 'auto' };
  expect((await agent.post('/sync', sync)).json.restarted).toBe(true);
  expect((await agent.post('/sync', sync)).json.restarted).toBe(false);
});

test('variables are refused once they total over 256 KiB', async () => {
  const agent = await agentForTest();
  const statuses = [];
  for (let index = 0; index < 9; index++)
    statuses.push((await agent.post('/env', { env: { [`V${index}`]: 'x'.repeat(30_000) } })).status);
  expect(statuses).toEqual([...Array(8).fill(200), 400]);
});

describe('a command that exits at once', () => {
  const agent = useAgent('printf unfinished; exit 3');
  let answer;
  beforeAll(async () => {
    await until(async () => (await agent.logs()).includes('exited'), 10_000);
    answer = (await agent.post('/restart')).json;
  });

  test('has a marked line for each exit and restart', async () => {
    const attempt = 'unfinished\n[sluice] the command exited with code 3\n';
    await expect.poll(agent.logs).toBe(`${attempt}[sluice] restarting the command\n${attempt}`);
  });

  test('is not called running by the restart', () => {
    expect(answer).toEqual({ restarted: true, running: false, exitCode: 3 });
  });

  test.each([
    ['/readyz', 200],
    ['/runningz', 503],
  ])('leaves %s at %i', async (path, status) => expect((await send(agent.url, path)).status).toBe(status));
});

test('/runningz is 200 while the command runs', async () => {
  const agent = await agentForTest('exec sleep 100');
  expect((await send(agent.url, '/runningz')).status).toBe(200);
});

describe('a command that cannot start', () => {
  let agent;
  beforeAll(async () => {
    agent = await startAgent(['no-such-program']);
    return () => agent.stop();
  });

  test('is named in the log', async () => {
    expect((await agent.get('/logs')).text).toContain('[sluice] cannot start no-such-program: ENOENT\n');
  });

  test('is not called restarted', async () => {
    expect((await agent.post('/restart')).json).toEqual({ restarted: false, running: false, exitCode: 127 });
  });
});
