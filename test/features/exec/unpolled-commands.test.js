import { describe, expect, test } from 'vitest';
import { execIn } from '../../support/agent/exec.js';
import { useClockedWorld } from '../../support/gateway/use-world.js';

const world = useClockedWorld({ records: { argv: true } });
const { exec, scripted } = execIn(world);

async function start(app, count = 1, argv = ['true']) {
  for (let index = 0; index < count; index++)
    await exec(app, { action: 'start', argv }, { headers: { 'Idempotency-Key': `key-${index}` } });
}

/** An instance whose agent says that its commands are in `app.state`. */
async function addAgent() {
  const app = await scripted(() => ({ state: app.state, exitCode: 3 }));
  return Object.assign(app, { state: 'running' });
}

async function expectFinish(app) {
  const events = () =>
    world.gateway
      .logs()
      .flatMap(({ instance, msg, event }) => (instance === app.name && msg === 'exec' ? [event] : []));
  app.state = 'failed';
  await world.pass(3999);
  expect(events()).toEqual(['start']);
  await world.pass(251);
  await expect.poll(events).toEqual(['start', 'finish']);
}

describe('a command that no one polls gets its finish 4 to 4.25 s after its start', () => {
  test('when it is the only one', async () => {
    const app = await addAgent();
    await start(app);
    await expectFinish(app);
  });

  test('though another instance starts more commands than the gateway can follow', async () => {
    const [quiet, busy] = [await addAgent(), await addAgent()];
    await start(quiet);
    await start(busy, 500, Array(4).fill('x'.repeat(4000)));
    busy.state = 'failed';
    await expectFinish(quiet);
  });

  test('though another instance has many commands on an agent that hangs', async () => {
    const hung = await scripted(({ action }) => (action === 'start' ? { state: 'running' } : undefined));
    const quiet = await addAgent();
    await start(hung, 100);
    await start(quiet);
    await expectFinish(quiet);
  });
});
