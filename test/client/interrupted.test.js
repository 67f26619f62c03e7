import { beforeEach, expect, test } from 'vitest';
import { startRoutes } from '../support/gateway/routes.js';
import { revokeToken, tokenSettings } from '../support/gateway/tokens.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { startLocalProxy } from '../support/local-proxy.js';
import { until } from '../support/processes.js';

const world = useFilesWorld({ tokens: tokenSettings() });
let app;
beforeEach(async () => {
  app = await world.add();
});

/** The app leaves the next call open, and would answer a second. */
async function revokeDuring(call, idOf) {
  let calls = 0;
  app.workload.handle = (_request, response) => ++calls > 1 && response.end();
  const result = call();
  await until(() => calls);
  await revokeToken(world, idOf());
  return { result: await result, calls };
}

test('the command does not repeat a call whose token is revoked while the app runs it', async () => {
  const routes = await startRoutes(world);
  const call = () => routes.sluice(['call', app.name, 'proxy/charge', '-X', 'POST', '-d', 'amount=5']);
  expect(await revokeDuring(call, () => routes.made[0].id)).toMatchObject({ result: { code: 1 }, calls: 1 });
});

test('sluice proxy does not repeat such a call', async () => {
  const proxy = await startLocalProxy(world, [app.name]);
  const call = () => proxy.send('/ship', { method: 'POST' });
  const id = (await call()).headers['x-request-id'];
  const { tokenId } = await until(() => world.gateway.records().find((record) => record.id === id));
  expect(await revokeDuring(call, () => tokenId)).toMatchObject({ result: { status: 401 }, calls: 1 });
});
