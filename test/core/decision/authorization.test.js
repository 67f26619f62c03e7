import { beforeAll, describe, expect, test } from 'vitest';
import { execIn, RUN } from '../../support/agent/exec.js';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';

const world = useFilesWorld({ authorization: 'instance' });
let app;
let token;
beforeAll(async () => {
  app = await world.add();
  token = world.tokens.reader;
});

describe('"authorization: instance"', () => {
  test('lets a reader write', async () => {
    expect((await world.send(app.at('/api'), { token, method: 'POST' })).status).toBe(200);
  });

  test('is warned of at the start', () => {
    expect(world.gateway.logs()[0]).toMatchObject({
      level: 'warn',
      msg: expect.stringContaining('"instance"'),
    });
  });

  test('still needs the permission for exec', async () => {
    expectRefusal(await execIn(world).exec(app, RUN, { token }), 403, 'authorize', /instances\/exec/);
  });

  test('still needs the permission for a tunnel', async () => {
    const headers = { Connection: 'Upgrade', Upgrade: 'websocket' };
    expectRefusal(
      await world.send(app.at('/components/main/db'), { token, headers }),
      403,
      'authorize',
      /instances\/portforward/,
    );
  });
});
