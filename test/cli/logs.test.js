import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { expectCommandError } from '../support/gateway/refusals.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { freePort, startSluice } from '../support/processes.js';

const world = useFilesWorld();

test.each([
  ['an absent instance', [], /not found \(404\)/],
  ['a tail that is no number', ['--tail', 'x'], /whole number/],
  ['a misspelt flag', ['--folow'], /--follow/],
])('%s is a one-line error', async (_name, flags, cause) => {
  expectCommandError(await world.sluice('logs', 'absent', ...flags), cause);
});

test('logs -f goes through a restart of the gateway with no line lost or repeated', async () => {
  const counter = await world.addAgent([
    process.execPath,
    '-e',
    'let n = 0; setInterval(() => console.log(++n), 2)',
  ]);
  const listen = { port: await freePort() };
  const first = await world.addGateway({ listen });
  const logs = startSluice(['logs', counter.name, '-f'], world.env({ SLUICE_SERVER: first.url }));
  await logs.waitFor(/^50$/m);
  await first.stop('SIGKILL');
  await sleep(300);
  const atTheCut = logs.stdout.length;
  await world.addGateway({ listen });
  await expect.poll(() => logs.stdout.length).toBeGreaterThan(atTheCut + 2000);
  await logs.stop();
  const lines = logs.stdout.split('\n').slice(0, -1).map(Number);
  expect(lines).toEqual(lines.map((_, index) => index + 1));
  expect(logs.stderr).toBe('');
});

test('logs -f says so when the agent cannot follow', async () => {
  const { name, workload } = await world.add();
  workload.handle = (_request, response) => response.end('so far\n');
  expect(await world.sluice('logs', name, '-f')).toEqual({
    code: 0,
    stdout: 'so far\n',
    stderr: expect.stringMatching(/^warning: .*cannot follow.*run this again/),
  });
});
