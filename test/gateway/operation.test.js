import { existsSync } from 'node:fs';
import { Agent } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { certificate } from '../support/certificates.js';
import { startFilesWorld } from '../support/files-world.js';
import { follow, open, openWebSocket, send } from '../support/http.js';
import { scratch, write } from '../support/processes.js';
import { expectRefusal } from '../support/source-suite.js';
import { addStreamingApp, openStreams } from '../support/streams.js';

let world;
let token;
beforeAll(async () => {
  world = await startFilesWorld({ recheckSeconds: 0.3 });
  token = world.tokens.owner;
});
afterAll(() => world.stop());

describe('open streams', () => {
  test.each([
    ['is created again', ([instance]) => (instance.metadata.uid = 'new'), /created again/],
    [
      'claims another namespace',
      ([instance]) => (instance.status.runtimeNamespace = 'victim'),
      /runtime namespace/,
    ],
    ['loses its Service', ([, service]) => (service.spec.type = 'ExternalName'), /ExternalName/],
  ])('end when the instance %s, and no others do', async (_name, change, reason) => {
    const [app, other] = [await addStreamingApp(world), await addStreamingApp(world)];
    const [streams, others] = [await openStreams(world, app), await openStreams(world, other)];
    change(app.objects);
    await world.apply(app.objects);
    expect(await streams.ended).toMatchObject([
      'cut',
      { code: 1006 },
      { code: 1008, reason: expect.stringMatching(reason) },
    ]);
    await expect.poll(() => app.workload.sockets.size).toBe(0);
    await expect.poll(others.probe('still here')).toBe(true);
    others.close();
  });

  test('outlast their Pod’s readiness', async () => {
    const app = await addStreamingApp(world);
    const streams = await openStreams(world, app);
    await world.remove(app.objects[3]);
    await sleep(700);
    await expect.poll(streams.probe('draining')).toBe(true);
    streams.close();
  });
});

describe('records and metrics', () => {
  test('one record for each refusal, write and stream, with no query or body', async () => {
    const app = await addStreamingApp(world, { edit: ({ instance }) => (instance.metadata.uid = 'the-uid') });
    await world.send(app.at('/api'));
    const written = await world.send(app.at('/api/private-tail?private-query'), {
      method: 'POST',
      body: 'private-body',
    });
    await world.send(app.at('/api'), { token: world.tokens.nobody });
    await world.send(app.at('/components/main/exec'), {
      method: 'POST',
      body: { action: 'run', argv: ['a'], 'private-key': 1 },
    });
    const streams = await openStreams(world, app);
    await expect.poll(streams.probe('12345')).toBe(true);
    streams.close();

    const records = () => world.gateway.logs().filter(({ instance }) => instance === app.name);
    await expect.poll(() => records().length).toBe(6);
    expect(records().slice(0, 3)).toMatchObject([
      {
        id: written.headers['x-request-id'],
        user: 'owner',
        workspace: 'default',
        uid: 'the-uid',
        verb: 'api',
        target: `default-default/${app.name}:http`,
        outcome: 'completed',
        bytesIn: 12,
        bytesOut: written.bytes.length,
        durationMs: expect.any(Number),
        config: world.gateway.logs()[0].config,
      },
      { user: 'nobody', status: 403, outcome: 'refused', step: 'authorize' },
      { type: 'exec', status: 400 },
    ]);
    expect(records().find(({ type }) => type === 'tunnel')).toMatchObject({
      status: 101,
      bytesIn: 5,
      bytesOut: 5,
    });
    expect(world.gateway.stdout).not.toContain('private-');
  });

  test('reads are recorded on request, and everything is counted', async () => {
    const app = await world.add({ status: { runtimeRef: undefined } });
    const gateway = await world.addGateway({ records: { reads: true }, cacheSeconds: 60 });
    for (const rest of ['/api', '/api', '/nope']) await send(gateway.url, app.at(rest), { token });
    const log = await open(gateway.url, app.at('/log'), { token });
    await expect.poll(() => gateway.logs().filter(({ verb }) => verb === 'api').length).toBe(2);
    for (const [name, labels, value] of [
      ['sluice_requests_total', 'type="http",code="200",step=""', 2],
      ['sluice_requests_total', 'code="404",step="contract"', 1],
      ['sluice_request_duration_seconds_bucket', 'type="http",le="+Inf"', 2],
      ['sluice_request_duration_seconds_count', '', 3],
      ['sluice_open_streams', 'type="stream"', 1],
      ['sluice_cache_hits_total', 'cache="plan"', 1],
      ['sluice_activity_unrecorded_total', '', 1],
    ]) {
      expect(await gateway.metric(name, labels), name + labels).toBe(value);
    }
    expect((await send(gateway.adminUrl, '/metrics')).text).not.toMatch(new RegExp(`${app.name}|owner`));
    log.destroy();
    await gateway.stop();
  });
});

describe('shutdown', () => {
  test('SIGTERM: not ready, still serving, requests finish, streams close apart, exit 0', async () => {
    const [app, slow] = [await addStreamingApp(world), await world.add()];
    const gateway = await world.addGateway({ drainSeconds: 8 });
    slow.workload.handle = (_request, response) => setTimeout(() => response.end('finished'), 2500);
    const logs = await Promise.all(
      Array.from({ length: 10 }, () => open(gateway.url, app.at('/log'), { token })),
    );
    const cuts = logs.map((log) => follow(log).ending.then((ending) => [ending, Date.now()]));
    const tunnel = await openWebSocket(gateway.url, app.at('/portforward'), { token });
    const inFlight = send(gateway.url, slow.at('/proxy'), { token });

    const exited = gateway.stop('SIGTERM');
    await expect.poll(async () => (await send(gateway.adminUrl, '/readyz')).status).toBe(503);
    const late = await send(gateway.url, app.at('/api'), { token, agent: new Agent({ keepAlive: true }) });
    expect([late.status, late.headers.connection]).toEqual([200, 'close']);

    const ended = await Promise.all(cuts);
    expect(new Set(ended.map(([ending]) => ending))).toEqual(new Set(['cut']));
    expect(new Set(ended.map(([, time]) => Math.floor(time / 50))).size).toBeGreaterThan(2);
    expect(await tunnel.closed).toEqual({ code: 1001, reason: 'the gateway is shutting down' });
    expect([(await inFlight).text, await exited]).toEqual(['finished', 0]);
    expect(gateway.logs().filter(({ outcome }) => outcome === 'cut')).toHaveLength(11);
  });

  test.each(['SIGTERM', 'SIGINT'])('%s does not wait for ever, and cancels no command', async (signal) => {
    const [app, stuck] = [await world.addAgent(['true']), await world.add()];
    const gateway = await world.addGateway({ drainSeconds: 2 });
    stuck.workload.handle = () => {};
    const exec = (url, body) => send(url, app.at('/components/main/exec'), { token, method: 'POST', body });
    const running = exec(gateway.url, {
      action: 'run',
      argv: ['sh', '-c', 'touch started; until test -e go; do sleep 0.05; done'],
    });
    const hanging = send(gateway.url, stuck.at('/api'), { token });
    await expect.poll(() => existsSync(join(app.workload.workdir, 'started'))).toBe(true);

    expect(await gateway.stop(signal)).toBe(0);
    expectRefusal(await hanging, 503, 'relay', /shutting down/);
    const { sessionID } = (await running).json;
    write(app.workload.workdir, 'go', '');
    await expect
      .poll(async () => (await exec(world.gateway.url, { action: 'poll', sessionID })).json.state)
      .toBe('succeeded');
  });
});

test('TLS is served, and reloaded without dropping a stream or taking a broken pair', async () => {
  const app = await world.add();
  const folder = scratch();
  const [first, second] = ['first', 'second'].map((name) => {
    const issuer = certificate(name);
    return { ca: issuer.cert, ...certificate('gateway', { issuer, names: ['127.0.0.1'] }) };
  });
  const tls = {
    certFile: write(folder, 'tls.crt', first.cert),
    keyFile: write(folder, 'tls.key', first.key),
  };
  const gateway = await world.addGateway({ listen: { port: 0, tls } });
  const protocolWith = ({ ca }) =>
    send(gateway.url, app.at('/api'), { token, ca }).then(
      ({ json }) => json.headers['x-forwarded-proto'],
      () => {},
    );
  const socket = await openWebSocket(gateway.url, app.at('/proxy'), { token, ca: first.ca });

  write(folder, 'tls.crt', second.cert);
  await gateway.waitFor(/keeping the last TLS certificate/);
  expect(await protocolWith(first)).toBe('https');
  write(folder, 'tls.key', second.key);
  await expect.poll(() => protocolWith(second)).toBe('https');
  socket.send('still here');
  await expect.poll(() => socket.messages).toEqual(['still here']);
  await gateway.stop();
});
