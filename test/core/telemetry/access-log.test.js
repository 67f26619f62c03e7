import { beforeAll, expect, test } from 'vitest';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { send } from '../../support/net/http.js';
import { addStreamingApp, openStreams } from '../../support/net/streams.js';
import { until } from '../../support/processes.js';

const world = useFilesWorld();
let app;
let written;
const records = () => world.gateway.records().filter(({ instance }) => instance === app.name);

beforeAll(async () => {
  app = await addStreamingApp(world, { edit: ({ instance }) => (instance.metadata.uid = 'the-uid') });
  await world.send(app.at('/api'));
  written = await world.send(app.at('/api/private-tail?private-query'), {
    method: 'POST',
    body: 'private-body',
  });
  await world.send(app.at('/api'), { token: world.tokens.nobody });
  await world.send(app.at('/components/main/exec'), {
    method: 'POST',
    body: { action: 'run', argv: ['a'], 'private-key': 1 },
  });
  const streams = await openStreams(world, app);
  await until(streams.probe('12345'), 10_000);
  streams.close();
  await until(() => records().length >= 6, 10_000);
});

test('there is one record for each refusal, write and stream, and none for a read', () => {
  expect(records()).toHaveLength(6);
});

test('a write’s record says who did what, and how it went', () => {
  expect(records()[0]).toMatchObject({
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
  });
});

test('a denial’s record names the user and the step', () => {
  expect(records()[1]).toMatchObject({ user: 'nobody', status: 403, outcome: 'refused', step: 'authorize' });
});

test('a bad exec request is recorded as exec', () => {
  expect(records()[2]).toMatchObject({ type: 'exec', status: 400 });
});

test('a tunnel’s record counts its bytes', () => {
  expect(records().find(({ type }) => type === 'tunnel')).toMatchObject({
    status: 101,
    bytesIn: 5,
    bytesOut: 5,
  });
});

test('no tail, query or body is logged', () => {
  expect(world.gateway.stdout).not.toContain('private-');
});

test('reads are recorded on request', async () => {
  const gateway = await world.addGateway({ records: { reads: true } });
  for (const rest of ['/api', '/api']) await send(gateway.url, app.at(rest), { token: world.tokens.owner });
  await expect.poll(() => gateway.logs().filter(({ verb }) => verb === 'api').length).toBe(2);
});
