import { expect, test } from 'vitest';
import { Client } from '../../../dist/index.js';
import { controlToken, template } from '../../support/gateway/manifests.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';

const world = useFilesWorld();
const check = async (app, user = 'owner') =>
  (await world.send(app.at('?check=true'), { token: world.tokens[user] })).json;
const checksIn = ({ verbs, components }) =>
  [verbs, components.main.verbs].flatMap(Object.values).map(({ check }) => check);

/** An instance whose workload has stopped listening. */
async function addStopped() {
  const app = await world.add();
  await app.workload.stop();
  return app;
}

test('every verb of a healthy instance is allowed and reachable for its owner', async () => {
  expect(checksIn(await check(await world.add()))).toEqual(
    Array(11).fill({ allowed: true, reachable: true }),
  );
});

test('a plain index has no checks', async () => {
  const app = await world.add();
  expect((await world.send(app.at())).text).not.toContain('"check"');
});

test('a verb that the caller may not call names the missing right, and says nothing of the workload', async () => {
  expect((await check(await addStopped(), 'reader')).components.main.verbs.exec.check).toEqual({
    allowed: false,
    step: 'authorize',
    cause: expect.stringContaining('user "reader" cannot create instances/exec'),
  });
});

test('a verb that the caller may only read lists the ways that are denied', async () => {
  expect((await check(await world.add(), 'reader')).verbs.proxy.check).toMatchObject({
    allowed: true,
    reachable: true,
    denied: ['POST', 'PUT', 'DELETE', 'upgrade'],
  });
});

test('someone who may not get the instance is refused', async () => {
  expect((await check(await world.add(), 'nobody')).code).toBe(403);
});

test('a verb that would be refused has the step and the words of that refusal', async () => {
  const app = await world.add({ edit: ({ secret }) => (secret.type = 'kubernetes.io/tls') });
  const { headers, json } = await world.send(app.at('/proxy'));
  expect((await check(app)).verbs.proxy.check).toEqual({
    allowed: true,
    reachable: false,
    step: headers['sluice-error'],
    cause: json.message,
  });
});

test('a workload that does not listen is unreachable', async () => {
  expect((await check(await addStopped())).verbs.proxy.check).toMatchObject({
    reachable: false,
    step: 'relay',
    cause: expect.stringContaining('it refuses them'),
  });
});

test('one replica that listens is enough, as it is for a call', async () => {
  const backends = [await world.workload(), await world.workload()];
  await backends[0].stop();
  const { verbs } = await check(await world.add({ backends }));
  expect([verbs.proxy.check.reachable, verbs.api.check.reachable]).toEqual([true, true]);
});

test('the answer holds no address, Pod name or token', async () => {
  const app = await addStopped();
  const text = JSON.stringify(checksIn(await check(app)));
  for (const secret of [app.workload.host, app.workload.port, `${app.name}-0`, controlToken(app.name)])
    expect(text).not.toContain(secret);
});

test('the workload is sent no request', async () => {
  const app = await world.add();
  await check(app);
  expect(app.workload.requests).toEqual([]);
});

test('checking is not activity', async () => {
  const app = await world.add();
  await check(app);
  expect((await world.send(app.at())).json.activity.lastActivity).toBeUndefined();
});

test('verbs beyond the 64th are not checked, and say so', async () => {
  const endpoints = Object.fromEntries(Array.from({ length: 65 }, (_, n) => [`v${n}`, { fromStatus: true }]));
  await world.apply([template('many', { dataPlane: { endpoints } })]);
  const { verbs } = await check(await world.add({ template: 'many' }));
  expect([verbs.v63.check, verbs.v64.check]).toEqual([
    { allowed: true, reachable: true },
    { cause: expect.stringContaining('not checked') },
  ]);
});

test('a value other than true or false is a 400', async () => {
  const app = await world.add();
  expect((await world.send(app.at('?check=yes'))).json).toMatchObject({
    code: 400,
    message: 'check must be true or false',
  });
});

test.each([undefined, 'default'])('the library checks, with the workspace %s', async (workspace) => {
  const { name } = await world.add();
  const client = new Client({ server: world.gateway.url, token: world.tokens.owner, workspace });
  expect((await client.describe({ name }, { check: true })).verbs.proxy.check.reachable).toBe(true);
});

test('describe --check prints a row for each verb', async () => {
  const { stdout } = await world.sluice('describe', (await addStopped()).name, '--check');
  expect(stdout).toMatch(/^main +sync +yes +no +relay: the workload accepts no connection/m);
});
