import { expect, test } from 'vitest';
import { execIn } from '../../support/agent/exec.js';
import { portsOf } from '../../support/gateway/manifests.js';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';

const world = useFilesWorld();
const { exec } = execIn(world);
const start = (app, headers) =>
  exec(app, { action: 'start', argv: ['migrate'] }, { headers: { 'Idempotency-Key': 'once', ...headers } });

async function agent() {
  const workload = await world.workload();
  workload.handle = (_request, response) => response.end('{"state": "succeeded"}');
  return workload;
}

/** Puts another Pod in the place of the instance's one. */
function replacePod(app, backend) {
  const slice = app.objects.find(({ kind }) => kind === 'EndpointSlice');
  slice.ports = portsOf(backend);
  slice.endpoints[0].targetRef.name = 'second';
  return world.apply([slice]);
}

test('a start whose answer is lost is not sent on to the Pod that takes over', async () => {
  const [app, second] = [await world.add(), await agent()];
  app.workload.handle = (request) => replacePod(app, second).then(() => request.socket.destroy());
  expectRefusal(await start(app), 409, 'confine', /may have started on replica [0-9a-f]{10}/);
  expect(second.requests).toEqual([]);
});

test('a caller’s own retry is not sent to the Pod that has taken over', async () => {
  const [app, second] = [await world.add({ backends: [await agent()] }), await agent()];
  await start(app);
  await replacePod(app, second);
  expectRefusal(await start(app), 409, 'confine', /new Idempotency-Key/);
  expect(second.requests).toEqual([]);
});

test.each([
  ['met no connection', (workload) => workload.stop()],
  ['was refused', (workload) => (workload.handle = (_request, response) => response.writeHead(429).end())],
])('a start that %s may go to another Pod', async (_name, spoil) => {
  const app = await world.add();
  await spoil(app.workload);
  await start(app);
  await replacePod(app, await agent());
  expect((await start(app)).status).toBe(200);
});

test('one key starts a command on each replica that is chosen', async () => {
  const app = await world.add({ backends: [await agent(), await agent()] });
  for (const id of (await world.send(app.at(''))).json.components.main.replicas)
    expect((await start(app, { 'Sluice-Replica': id })).status).toBe(200);
});
