import { connect } from 'node:net';
import { describe, expect, test } from 'vitest';
import { startAgent } from '../../support/agent/agent.js';
import { agentForTest, useAgent } from '../../support/agent/use-agent.js';
import { freePort, write } from '../../support/processes.js';

const IDLE = 'echo ready; while :; do sleep 0.05; done';
const PATIENT = { moreFlags: ['--stop-grace', '600', '--restart', 'always'] };

async function ready(script, options = PATIENT) {
  const agent = await startAgent(['sh', '-c', script], options);
  await agent.waitFor(/^ready/m);
  return agent;
}

test.concurrent.each(['TERM', 'INT', 'QUIT', 'HUP', 'USR1', 'USR2', 'WINCH'])(
  'a command that exits upon %s takes the agent with it, and gives it its code',
  async (name) => {
    const agent = await ready(`trap 'exit 42' ${name}; ${IDLE}`);
    expect(await agent.stop(`SIG${name}`)).toBe(42);
  },
);

describe('a command that lives on after a signal', () => {
  const names = ['HUP', 'USR1', 'USR2', 'WINCH'];
  const traps = names.map((name) => `trap 'echo got ${name}' ${name};`).join(' ');
  const agent = useAgent(`${traps} ${IDLE}`, PATIENT);

  test.each(names)('gets %s, and keeps its agent', async (name) => {
    await agent.waitFor(/^ready/m);
    agent.child.kill(`SIG${name}`);
    await agent.waitFor(new RegExp(`^got ${name}`, 'm'));
    expect(await agent.status()).toMatchObject({ running: true });
  });

  test('can be restarted', async () => {
    expect((await agent.post('/restart')).json).toMatchObject({ restarted: true, running: true });
  });
});

test('an exit later than --stop-grace after a reload is no answer to it', async () => {
  const options = { moreFlags: ['--stop-grace', '0'] };
  const agent = await agentForTest(`trap 'exit 3' HUP; ${IDLE}`, options);
  await agent.waitFor(/^ready/m);
  agent.child.kill('SIGHUP');
  await agent.waitFor(/exited with code 3/);
  expect(await agent.status()).toMatchObject({ running: false, exitCode: 3 });
});

test('an exit after QUIT is an answer to it, however late', async () => {
  const agent = await ready(`trap 'exit 3' QUIT; ${IDLE}`, { moreFlags: ['--stop-grace', '0'] });
  expect(await agent.stop('SIGQUIT')).toBe(3);
});

test('a signal that finds the command down ends the agent', async () => {
  const agent = await startAgent(['false']);
  await agent.waitFor(/exited/);
  expect(await agent.stop('SIGQUIT')).toBe(0);
});

describe.each([
  ['TERM', (agent) => agent.stop()],
  ['a restart', (agent) => agent.post('/restart').then(() => agent.waitFor(/ready[\s\S]*ready/))],
])('upon %s', (_name, stop) => {
  test('the workers get TERM only once the main process has exited', async () => {
    const worker = `sh -c "trap 'echo worker stopped; exit' TERM; ${IDLE}"`;
    const drain = 'echo draining; until test -e go; do sleep 0.05; done; echo drained; exit';
    const agent = await ready(`trap '${drain}' TERM; ${worker} & wait`);
    const stopped = stop(agent);
    await agent.waitFor(/^draining/m);
    write(agent.workdir, 'go', '');
    await agent.waitFor(/^worker stopped/m);
    expect(agent.stdout).toContain('draining\ndrained\nworker stopped\n');
    await stopped;
    await agent.stop();
  });
});

test("a debugger that NODE_OPTIONS opened in the agent is closed, so that its port is the command's", async () => {
  const port = await freePort();
  await agentForTest('exec sleep 100', { env: { NODE_OPTIONS: `--inspect=127.0.0.1:${port}` } });
  const outcome = await new Promise((resolve) => {
    const socket = connect(port, '127.0.0.1', () => resolve(socket.destroy() && 'open'));
    socket.on('error', ({ code }) => resolve(code));
  });
  expect(outcome).toBe('ECONNREFUSED');
});

describe('--restart', () => {
  const run = (policy, script) => agentForTest(script, { moreFlags: ['--restart', policy] });
  const SECOND_RUN_STAYS = 'test -e ran && exec sleep 100; touch ran;';

  test.each([
    ['always', 0],
    ['on-failure', 3],
  ])('%s starts a command again that exits with %i', async (policy, exitCode) => {
    const agent = await run(policy, `${SECOND_RUN_STAYS} exit ${exitCode}`);
    await expect.poll(agent.status).toMatchObject({ running: true, exitCode });
  });

  test.each([
    ['never', 3],
    ['on-failure', 0],
  ])('%s leaves a command down that exits with %i', async (policy, exitCode) => {
    const agent = await run(policy, `exit ${exitCode}`);
    await agent.waitFor(/exited/);
    expect(await agent.logs()).toBe(`[sluice] the command exited with code ${exitCode}\n`);
  });

  test('plans no start of its own for the exit that a restart call causes', async () => {
    const agent = await run('always', 'exec sleep 100');
    await agent.post('/restart');
    expect(await agent.logs()).toBe(
      '[sluice] the command exited with code 143\n[sluice] restarting the command\n',
    );
  });
});

test("--stdin gives the command the agent's stdin", async () => {
  const agent = await agentForTest('exec cat', { moreFlags: ['--stdin'] });
  agent.child.stdin.write('typed\n');
  await expect.poll(agent.logs).toBe('typed\n');
});
