import { existsSync } from 'node:fs';
import { Agent } from 'node:http';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { expectRefusal } from '../support/gateway/refusals.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { send } from '../support/net/http.js';
import { until, write } from '../support/processes.js';

const world = useFilesWorld();
let token;
beforeAll(() => {
  token = world.tokens.owner;
});

describe('on SIGTERM', () => {
  const seen = {};
  beforeAll(async () => {
    const app = await world.add();
    const gateway = await world.addGateway({ drainSeconds: 8 });
    const exited = gateway.stop('SIGTERM');
    const readiness = async () => (await send(gateway.adminUrl, '/readyz')).status;
    await until(async () => (await readiness()) !== 200, 10_000);
    seen.readiness = await readiness();
    seen.late = await send(gateway.url, app.at('/api'), { token, agent: new Agent({ keepAlive: true }) });
    seen.exitCode = await exited;
  });

  test('the gateway is no longer ready', () => expect(seen.readiness).toBe(503));

  test('a late request is served, and its connection closed', () => {
    expect([seen.late.status, seen.late.headers.connection]).toEqual([200, 'close']);
  });

  test('the exit code is 0', () => expect(seen.exitCode).toBe(0));
});

describe.each(['SIGTERM', 'SIGINT'])('with calls that do not end, %s', (signal) => {
  let app;
  const seen = {};
  const exec = (url, body) => send(url, app.at('/components/main/exec'), { token, method: 'POST', body });
  beforeAll(async () => {
    app = await world.addAgent(['true']);
    const stuck = await world.add();
    const gateway = await world.addGateway({ drainSeconds: 2 });
    stuck.workload.handle = () => {};
    const running = exec(gateway.url, {
      action: 'run',
      argv: ['sh', '-c', 'touch started; until test -e go; do sleep 0.05; done'],
    });
    const hanging = send(gateway.url, stuck.at('/api'), { token });
    await until(
      () => existsSync(join(app.workload.workdir, 'started')) && stuck.workload.requests.length > 0,
    );
    seen.exitCode = await gateway.stop(signal);
    seen.hanging = await hanging;
    seen.running = await running;
  });

  test('does not wait for ever', () => expect(seen.exitCode).toBe(0));

  test('answers a waiting request with 503', () => {
    expectRefusal(seen.hanging, 503, 'relay', /shutting down/);
  });

  test('cancels no command', async () => {
    const { sessionID } = seen.running.json;
    write(app.workload.workdir, 'go', '');
    await expect
      .poll(async () => (await exec(world.gateway.url, { action: 'poll', sessionID })).json.state)
      .toBe('succeeded');
  });
});
