import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { startAgent } from '../support/agent/agent.js';
import { controlToken } from '../support/gateway/manifests.js';
import { expectCommandError } from '../support/gateway/refusals.js';
import { shellTemplate } from '../support/gateway/sessions.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { startSluice, until } from '../support/processes.js';

const world = useFilesWorld();
const name = 'pair';
let app;
/** Oldest first. Each is an agent, with its `id` and the `word` that it prints. */
let oldest;
let newest;

beforeAll(async () => {
  await world.apply([shellTemplate()]);
  const start = async (WORD) => {
    const argv = ['sh', '-c', 'printf "$WORD 1\\n$WORD 2\\n"; exec sleep 100'];
    const agent = world.own(await startAgent(argv, { token: controlToken(name), env: { WORD } }));
    await agent.waitFor(/ 2\n/);
    return Object.assign(agent, { word: WORD });
  };
  const agents = await Promise.all([start('left'), start('right')]);
  app = await world.add({ name, backends: agents, template: 'shell' });
  const ids = (await world.send(app.at(''))).json.components.main.replicas;
  const { text } = await world.send(app.at('/components/main/log'));
  [oldest, newest] = text.startsWith('left') ? agents : agents.toReversed();
  [oldest.id, newest.id] = ids;
});

const logOf = ({ word }, prefix = '') => `${prefix}${word} 1\n${prefix}${word} 2\n`;
const prefixed = (agent) => logOf(agent, `[${agent.id}] `);
const keptToOldest = () => `warning: there are 2 replicas, and this is only one of them, ${oldest.id}\n`;

function follow(...flags) {
  const logs = startSluice(['logs', name, '-f', ...flags], world.env());
  onTestFinished(() => logs.stop());
  return logs;
}

test('describe lists them, oldest first', async () => {
  expect((await world.sluice('describe', name)).stdout).toMatch(
    new RegExp(`main +${oldest.id}\nmain +${newest.id}\n`),
  );
});

test('logs keeps to the oldest, and says so', async () => {
  expect(await world.sluice('logs', name)).toEqual({
    code: 0,
    stdout: logOf(oldest),
    stderr: keptToOldest(),
  });
});

test('exec keeps to the oldest, and says so', async () => {
  const result = await world.sluice('exec', name, '--', 'printenv', 'WORD');
  expect(result).toEqual({ code: 0, stdout: `${oldest.word}\n`, stderr: keptToOldest() });
});

test.each([
  ['logs', []],
  ['exec', ['--', 'printenv', 'WORD']],
  ['call', ['log']],
])('%s --replica picks one', async (command, rest) => {
  const result = await world.sluice(command, name, '--replica', newest.id, ...rest);
  expect(result).toEqual({ code: 0, stdout: expect.stringContaining(newest.word), stderr: '' });
});

test('a replica that is not there is an error that lists the others', async () => {
  expectCommandError(await world.sluice('logs', name, '--replica', '0'.repeat(10)), new RegExp(oldest.id));
});

test('logs --all-replicas puts an id before each line', async () => {
  const { stdout } = await world.sluice('logs', name, '--all-replicas');
  expect(stdout.split('\n').sort()).toEqual((prefixed(oldest) + prefixed(newest)).split('\n').sort());
});

test('logs --all-replicas -f takes in a replica that comes later', async () => {
  const slice = app.objects.find(({ ports }) => ports?.some(({ port }) => port === newest.port));
  await world.remove(slice);
  const logs = follow('--all-replicas');
  await until(() => logs.stdout === prefixed(oldest), 20_000);
  await world.apply([slice]);
  await until(() => logs.stdout === prefixed(oldest) + prefixed(newest), 20_000);
});

test('a resumed log stays on its replica until that is gone', async () => {
  const asked = [];
  const gateway = await world.workload();
  gateway.handle = ({ url, headers }, response) => {
    if (!url.includes('/log')) return response.end('{"verbs": {"log": {}}, "components": {}}');
    const count = asked.push(headers['sluice-replica']);
    if (count === 3) return response.writeHead(404, { 'Sluice-Error': 'confine' }).end();
    response
      .writeHead(200, { 'Sluice-Replica': count < 3 ? 'first' : 'second', 'X-Log-Cursor': 'abc.0' })
      .end();
  };
  follow('--server', `http://127.0.0.1:${gateway.port}`);
  await until(() => asked.length >= 5, 20_000);
  expect(asked.slice(0, 5)).toEqual([undefined, 'first', 'first', undefined, 'second']);
});
