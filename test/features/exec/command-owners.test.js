// Whose a command is, and what ends it.
import { beforeAll, describe, expect, test } from 'vitest';
import { Client } from '../../../dist/index.js';
import { RULES } from '../../support/gateway/manifests.js';
import { shellTemplate } from '../../support/gateway/sessions.js';
import { makeToken, revokeToken, tokenSettings } from '../../support/gateway/tokens.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { isRunning, scratch, until, write } from '../../support/processes.js';

const folder = scratch();
const setList = (text) => write(folder, 'block.yaml', text);
const world = useFilesWorld(
  { block: { file: setList('') }, tokens: tokenSettings(), recheckSeconds: 1 },
  { ...RULES, other: RULES.owner, alice: RULES.owner, bob: RULES.owner },
);
const SLEEPER = ['sh', '-c', 'echo $$; exec sleep 100'];
const clientOf = (token, { url } = world.gateway) => new Client({ server: url, token });
const as = (user, gateway) => clientOf(world.tokens[user], gateway);
const addShell = () => world.addAgent(['true'], { template: 'shell' });
let app;
beforeAll(async () => {
  await world.apply([shellTemplate()]);
  app = await addShell();
});

async function detach(client, ref = app.ref) {
  const { id } = await client.startCommand(ref, SLEEPER);
  return { id, pid: await until(async () => Number((await client.readOutput(ref, id)).output)) };
}

const idsOf = async (client) => (await client.listCommands(app.ref)).map(({ id }) => id);
const expectEnded = (pid) => expect.poll(() => isRunning(pid), { timeout: 20_000 }).toBe(false);

describe.each([
  ['another user', async () => as('other')],
  [
    'its user’s token for one instance',
    async () => clientOf((await makeToken(world, { name: app.name })).token),
  ],
])('%s', (_name, makeClient) => {
  let stranger;
  let id;
  beforeAll(async () => {
    stranger = await makeClient();
    ({ id } = await detach(as('owner')));
  });

  test('does not find a command in the list', async () => {
    expect(await idsOf(stranger)).toEqual([]);
  });

  test.each(['attach', 'readOutput', 'killCommand'])('does not find it by %s', async (method) => {
    await expect(stranger[method](app.ref, id)).rejects.toMatchObject({ status: 404 });
  });
});

test('a user finds a command with another token than started it', async () => {
  const { id } = await detach(as('owner'));
  expect(await idsOf(clientOf((await makeToken(world)).token))).toContain(id);
});

test('a token for one instance finds its own command, and so does its maker', async () => {
  const scoped = clientOf((await makeToken(world, { name: app.name })).token);
  const { id } = await detach(scoped);
  expect([await idsOf(scoped), await idsOf(as('owner'))]).toEqual([[id], expect.arrayContaining([id])]);
});

test('a caller who may only get the instance can list nothing', async () => {
  await expect(as('reader').listCommands(app.ref)).rejects.toMatchObject({ status: 403 });
});

test('revoking a token ends the command that it started', async () => {
  const { token, id } = await makeToken(world, { name: app.name });
  const { pid } = await detach(clientOf(token));
  await revokeToken(world, id);
  await expectEnded(pid);
});

test('revoking a token that only attached ends its session, and not the command', async () => {
  const gateway = await world.addGateway();
  const { id } = await detach(as('owner'));
  const made = await makeToken(world, {}, { gateway });
  const session = await clientOf(made.token, gateway).attach(app.ref, id);
  await revokeToken(world, made.id, { gateway });
  await expect(session.exited).rejects.toThrow(/revoked/);
  expect((await as('owner').readOutput(app.ref, id, { waitSeconds: 1 })).command.state).toBe('running');
});

test('revoking the token of a session ends its command at once', async () => {
  const made = await makeToken(world);
  const command = await clientOf(made.token).spawn(app.ref, SLEEPER);
  const pid = Number(await until(() => command.stdout.read()));
  await revokeToken(world, made.id);
  await expect(command.exited).rejects.toThrow(/revoked/);
  await expectEnded(pid);
});

describe.each([
  ['that follows it', 'alice', false],
  ['when the one that started it is gone', 'bob', true],
])('a block ends a detached command by a replica %s:', (_name, user, isGone) => {
  async function detachAs(name, ref) {
    const starter = isGone ? await world.addGateway() : world.gateway;
    const started = await detach(as(name, starter), ref);
    if (isGone) await starter.stop('SIGKILL');
    return started;
  }

  test('that of its user, and no other user’s', async () => {
    const [blocked, bystander] = [await detachAs(user), await detach(as('owner'))];
    setList(`users: [${user}]`);
    await expectEnded(blocked.pid);
    expect(isRunning(bystander.pid)).toBe(true);
  });

  test('that of its object', async () => {
    const own = await addShell();
    const { pid } = await detachAs('owner', own.ref);
    const [instance] = own.objects;
    instance.metadata.annotations = { 'sluice.dev/blocked': 'unpaid' };
    await world.apply([instance]);
    await expectEnded(pid);
  });
});
