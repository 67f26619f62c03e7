import { beforeAll, expect, test } from 'vitest';
import { useFilesWorld } from '../support/gateway/use-world.js';

const world = useFilesWorld();
let app;
beforeAll(async () => {
  app = await world.add();
});

test('a whole URL as the target is served, and its host is the one that counts', async () => {
  const { json } = await world.send(`http://public.example:8${app.at('/api/x?y')}`);
  expect([json.url, json.headers['x-forwarded-host']]).toEqual(['/v1/x?y', 'public.example:8']);
});

test.each(['TLS/1.2', 'h2c, TLS/1.3', 'HTTP/2.0', 'h2'])('an offer of %s is ignored', async (Upgrade) => {
  const { status, json } = await world.send(app.at('/api'), { headers: { Connection: 'Upgrade', Upgrade } });
  expect([status, json.headers.upgrade]).toEqual([200, undefined]);
});
