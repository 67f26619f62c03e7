import { beforeAll, describe, expect, test } from 'vitest';
import { startAgent } from '../../support/agent/agent.js';
import { agentForTest } from '../../support/agent/use-agent.js';
import { scratch, until, write } from '../../support/processes.js';

const WAIT_FOR_GO = 'until test -e go; do sleep 0.05; done';

test.each([
  ['an ordinary image', {}],
  ['an image with no temporary directory', { TMPDIR: '/no/such/directory' }],
])('the command can open /dev/stdout and /dev/stderr in %s', async (_name, env) => {
  const agent = await agentForTest('echo out >/dev/stdout; echo err >/dev/stderr; exec sleep 100', { env });
  await expect.poll(async () => (await agent.logs()).split('\n').sort()).toEqual(['', 'err', 'out']);
});

describe('in an image with no shell and no tools', () => {
  let log;
  beforeAll(async () => {
    const env = { PATH: scratch(), TMPDIR: '/no/such/directory' };
    const agent = await startAgent([process.execPath, '-p', '"hello"'], { env });
    await agent.waitFor(/exited/);
    log = (await agent.get('/logs')).text;
    await agent.stop();
  });

  test('the command runs', () => expect(log).toContain('\nhello\n'));

  test('the log says what is missing', () => expect(log).toMatch(/^\[sluice\] .*\/dev\/stderr.*mkfifo/));
});

test('the output is also on the agent’s stdout and stderr, after its own first line', async () => {
  const agent = await startAgent(['sh', '-c', 'echo out; echo err >&2; exec sleep 100']);
  await expect
    .poll(() => [agent.stdout, agent.stderr])
    .toEqual([expect.stringMatching(/^{.*"listening"}\nout\n$/), 'err\n']);
  await agent.stop();
});

describe('with a reader of the agent’s stdout that', () => {
  async function flood(disturb) {
    const script = `${WAIT_FOR_GO}; yes | head -c 20000000; echo after; exec sleep 100`;
    const agent = await startAgent(['sh', '-c', script]);
    disturb(agent.child.stdout);
    write(agent.workdir, 'go', '');
    await until(async () => (await agent.get('/logs?tailLines=1')).text === 'after\n');
    return agent;
  }

  test('stalls, the command goes on and the reader learns what it lost', async () => {
    const agent = await flood((stdout) => stdout.pause());
    agent.child.stdout.resume();
    await until(() => agent.stdout.endsWith('after\n'));
    expect(/\[sluice\] \d+ bytes of output were dropped/.test(agent.stdout)).toBe(true);
    await agent.stop();
  });

  test('stalls, SIGTERM still ends the agent', async () => {
    const { child } = await flood((stdout) => stdout.pause());
    child.kill('SIGTERM');
    await expect.poll(() => child.exitCode).toBe(143);
  });

  test('leaves, the command goes on', async () => {
    const agent = await flood((stdout) => stdout.destroy());
    expect((await agent.get('/status')).json.running).toBe(true);
    await agent.stop();
  });
});
