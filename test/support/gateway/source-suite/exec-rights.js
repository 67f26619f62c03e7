import { beforeAll, expect, test } from 'vitest';
import { expectRefusal } from '../refusals.js';

export function execRights(getWorld) {
  let world;
  let app;
  beforeAll(async () => {
    world = getWorld();
    app = await world.addAgent(['true']);
  });
  const exec = (token) =>
    world.send(app.at('/components/main/exec'), {
      token,
      method: 'POST',
      body: { action: 'run', argv: ['echo', 'hi'] },
    });

  test('runs a command', async () => {
    expect((await exec(world.tokens.owner)).json).toMatchObject({
      state: 'succeeded',
      exitCode: 0,
      stdout: 'hi\n',
    });
  });

  test('a caller with only get cannot exec', async () => {
    expectRefusal(await exec(world.tokens.reader), 403, 'authorize', /create instances\/exec/);
  });

  test('a caller with only get cannot open a tunnel', async () => {
    const tunnel = world.openWebSocket(app.at('/portforward'), { token: world.tokens.reader });
    await expect(tunnel).rejects.toMatchObject({
      status: 403,
      text: expect.stringContaining('instances/portforward'),
    });
  });
}
