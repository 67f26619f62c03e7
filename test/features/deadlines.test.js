import { expect, test } from 'vitest';
import { execIn, RUN } from '../support/agent/exec.js';
import { RULES } from '../support/gateway/manifests.js';
import { VIEW } from '../support/gateway/sessions.js';
import { useClockedWorld } from '../support/gateway/use-world.js';
import { follow } from '../support/net/http.js';
import { until } from '../support/processes.js';

const world = useClockedWorld({}, { ...RULES, owner: [{ resources: ['*'], verbs: ['*'] }] });
const { exec, scripted } = execIn(world);

test.each([
  ['never ends', () => ({ state: 'running', stdout: 'so far' }), { stdout: 'so far' }],
  ['never answers', () => {}, {}],
])('a run that the agent %s is cancelled 5 to 5.25 s after its timeout', async (_name, answer, output) => {
  const app = await scripted((message) => (message.action === 'cancel' ? cancel(message) : answer()));
  let cancel;
  const cancelled = new Promise((resolve) => (cancel = resolve));
  const run = exec(app, { ...RUN, timeoutSeconds: 1 });
  await until(() => app.messages.length);
  await world.after(6000, cancelled, 250);
  // The cancel is not answered either.
  await world.pass(1000);
  expect((await run).json).toMatchObject({ state: 'timed_out', ...output });
  expect(app.messages.at(-1).action).toBe('cancel');
});

test('a watch ends at its timeoutSeconds, with no event', async () => {
  const watch = follow(await world.open(`${VIEW}/api/v1/pods?watch=1&labelSelector=none&timeoutSeconds=20`));
  expect([await world.after(20_000, watch.ending), watch.text]).toEqual(['complete', '']);
});
