import { expect, test } from 'vitest';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { send } from '../support/net/http.js';

const world = useFilesWorld();

test.each(['/healthz', '/readyz', '/metrics'])('%s is on the admin port alone', async (path) => {
  expect((await send(world.gateway.adminUrl, path)).status).toBe(200);
  expect((await send(world.gateway.url, path)).status).toBe(404);
});

test('/calls is off unless admin.calls is set', async () => {
  expect((await send(world.gateway.adminUrl, '/calls')).status).toBe(404);
});
