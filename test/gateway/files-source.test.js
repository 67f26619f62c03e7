import { rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { startFilesWorld } from '../support/files-world.js';
import { send } from '../support/http.js';
import { write } from '../support/processes.js';
import { expectRefusal, sourceSuite } from '../support/source-suite.js';

let world;
beforeAll(async () => {
  world = await startFilesWorld();
});
afterAll(() => world.stop());

describe('on files', () => sourceSuite(() => world));

test('a broken edit is logged without its text, the last good state kept, and tokens still follow their files', async () => {
  const app = await world.add();
  const status = async (token) => (await world.send(app.at('/api'), { token })).status;
  const broken = write(
    world.folder,
    'manifests/broken.yaml',
    'kind: Secret\nstringData: { token: "hunter2\n',
  );
  await expect.poll(() => world.gateway.stdout).toMatch(/broken\.yaml: line \d/);
  expect(world.gateway.stdout).not.toContain('hunter2');
  expect(await status(world.tokens.reader)).toBe(200);

  rmSync(join(world.folder, 'nobody.token'));
  symlinkSync('nobody.token', join(world.folder, 'nobody.token'));
  rmSync(join(world.folder, 'reader.token'));
  await expect.poll(() => status(world.tokens.reader)).toBe(401);
  write(world.folder, 'reader.token', `\ufeff${world.tokens.reader}\r\n`);
  await expect.poll(() => status(world.tokens.reader)).toBe(200);
  rmSync(broken);
  rmSync(join(world.folder, 'nobody.token'));
  write(world.folder, 'nobody.token', world.tokens.nobody);
});

test('"authorization: instance" lets a reader write, and warns', async () => {
  const app = await world.add();
  const gateway = await world.addGateway({ authorization: 'instance' });
  expect(
    (await send(gateway.url, app.at('/api'), { token: world.tokens.reader, method: 'POST' })).status,
  ).toBe(200);
  expect(gateway.logs()[0]).toMatchObject({ level: 'warn', msg: expect.stringContaining('"instance"') });
});

test('serviceLabels keep apart instances that share a namespace', async () => {
  const labelled =
    (name) =>
    ({ service, secret }) => {
      service.metadata.labels = secret.metadata.labels = { env: name };
    };
  const mine = await world.add({ name: 'mine', edit: labelled('mine') });
  const serviceThief = await world.add({
    name: 'a',
    edit: labelled('a'),
    status: { serviceRef: { name: 'mine' } },
  });
  const secretThief = await world.add({
    name: 'b',
    edit: labelled('b'),
    status: { controlSecretRef: { name: 'mine' } },
  });
  const { url } = await world.addGateway({ serviceLabels: { env: '{name}' } });
  const get = (app) => send(url, app.at('/api'), { token: world.tokens.owner });
  expect((await get(mine)).status).toBe(200);
  expectRefusal(await get(serviceThief), 409, 'confine', /Service "mine" lacks the label env=a/);
  expectRefusal(await get(secretThief), 409, 'confine', /Secret "mine" lacks the label env=b/);
});

test('a name of 253 characters is served', async () => {
  const name = 'n'.repeat(253);
  await world.add({ edit: ({ instance }) => (instance.metadata.name = name) });
  expect((await world.send(world.path(name, '/api'))).status).toBe(200);
});

test('the index, refusals and passive requests are no activity; a request and bytes sent are', async () => {
  const app = await world.add();
  const last = async () => (await world.send(app.at())).json.activity.lastActivity;
  await world.send(app.at('/api'), { method: 'PUT' });
  await world.send(app.at('/api'), { headers: { 'Sluice-Passive': 'true' } });
  await last();
  expect(await last()).toBeUndefined();

  const socket = await world.openWebSocket(app.at('/proxy'));
  const log = await world.open(app.at('/log'));
  const opened = await last();
  expect(Date.parse(opened)).toBeLessThanOrEqual(Date.now());
  app.workload.log.write('a forgotten tab reads this\n');
  expect(await last()).toBe(opened);
  socket.send('typing');
  await expect.poll(last).not.toBe(opened);
  socket.terminate();
  log.destroy();
});

test('health and readiness are on the admin port alone', async () => {
  for (const path of ['/healthz', '/readyz']) {
    expect((await send(world.gateway.adminUrl, path)).status).toBe(200);
    expect((await send(world.gateway.url, path)).status).toBe(404);
  }
});
