import { existsSync } from 'node:fs';
import { Agent } from 'node:http';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { expectRefusal } from '../support/gateway/refusals.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { follow, open, openWebSocket, send } from '../support/net/http.js';
import { addStreamingApp } from '../support/net/streams.js';
import { until, write } from '../support/processes.js';

const world = useFilesWorld();
let token;
beforeAll(() => {
  token = world.tokens.owner;
});

describe('on SIGTERM', () => {
  const seen = {};
  beforeAll(async () => {
    const [app, slow] = [await addStreamingApp(world), await world.add()];
    const gateway = await world.addGateway({ drainSeconds: 8 });
    slow.workload.handle = (_request, response) => setTimeout(() => response.end('finished'), 2500);
    const chunked = await world.add();
    chunked.workload.handle = (_request, response) =>
      response.write('begun ') && setTimeout(() => response.end('ended'), 3000);
    const logs = await Promise.all(
      Array.from({ length: 10 }, () => open(gateway.url, app.at('/log'), { token })),
    );
    const cuts = logs.map((log) => follow(log).ending.then((ending) => [ending, Date.now()]));
    const tunnel = await openWebSocket(gateway.url, app.at('/portforward'), { token });
    const page = follow(await open(gateway.url, chunked.at('/proxy'), { token }));
    const inFlight = send(gateway.url, slow.at('/proxy'), { token });

    const exited = gateway.stop('SIGTERM');
    const readiness = async () => (await send(gateway.adminUrl, '/readyz')).status;
    await until(async () => (await readiness()) !== 200, 10_000);
    seen.readiness = await readiness();
    seen.late = await send(gateway.url, app.at('/api'), { token, agent: new Agent({ keepAlive: true }) });
    seen.cuts = await Promise.all(cuts);
    seen.tunnel = await tunnel.closed;
    seen.inFlight = await inFlight;
    seen.page = [await page.ending, page.text];
    seen.exitCode = await exited;
    seen.records = gateway.records();
  });

  test('the gateway is no longer ready', () => expect(seen.readiness).toBe(503));

  test('a late request is served, and its connection closed', () => {
    expect([seen.late.status, seen.late.headers.connection]).toEqual([200, 'close']);
  });

  test('a request under way finishes', () => expect(seen.inFlight.text).toBe('finished'));

  test('a chunked answer finishes, though its verb also takes upgrades', () => {
    expect(seen.page).toEqual(['complete', 'begun ended']);
  });

  test('streams are cut, so that none looks complete', () => {
    expect(new Set(seen.cuts.map(([ending]) => ending))).toEqual(new Set(['cut']));
  });

  test('streams end at different times', () => {
    expect(new Set(seen.cuts.map(([, time]) => Math.floor(time / 50))).size).toBeGreaterThan(2);
  });

  test('a tunnel is told why it ends', () => {
    expect(seen.tunnel).toEqual({ code: 1001, reason: 'the gateway is shutting down' });
  });

  test('each cut is recorded', () => {
    expect(seen.records.filter(({ outcome }) => outcome === 'cut')).toHaveLength(11);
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
