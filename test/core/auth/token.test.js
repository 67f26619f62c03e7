import { Agent } from 'node:http';
import { beforeAll, expect, test } from 'vitest';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';

const world = useFilesWorld();
let app;
beforeAll(async () => {
  app = await world.add();
});
const sendWith = (headers) => world.send(app.at('/api'), { token: '', headers });

test('the scheme’s letter case does not matter', async () => {
  expect((await sendWith({ Authorization: `bEARER ${world.tokens.owner}` })).status).toBe(200);
});

test('another scheme carries no token', async () => {
  expectRefusal(
    await sendWith({ Authorization: `NotBearer ${world.tokens.owner}` }),
    401,
    'authenticate',
    /bearer/,
  );
});

test('a token in a subprotocol counts only on an upgrade', async () => {
  const offer = `base64url.bearer.authorization.k8s.io.${Buffer.from(world.tokens.owner).toString('base64url')}`;
  expectRefusal(await sendWith({ 'Sec-WebSocket-Protocol': offer }), 401, 'authenticate', /bearer/);
});

test('each request on a connection is judged by its own token', async () => {
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  const statuses = [];
  for (const user of ['owner', 'nobody', 'owner', undefined])
    statuses.push((await world.send(app.at('/api'), { agent, token: world.tokens[user] })).status);
  expect(statuses).toEqual([200, 403, 200, 401]);
});
