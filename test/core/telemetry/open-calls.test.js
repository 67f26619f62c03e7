import { beforeAll, describe, expect, test } from 'vitest';
import { listCalls } from '../../../dist/core/telemetry/call-list.js';
import { execIn } from '../../support/agent/exec.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { follow, send } from '../../support/net/http.js';
import { addStreamingApp, openStreams } from '../../support/net/streams.js';
import { until } from '../../support/processes.js';

const world = useFilesWorld({ admin: { port: 0, calls: true } });
const { exec, scripted } = execIn(world);
const records = (kind, { name }) =>
  world.gateway.logs().filter(({ msg, instance }) => msg === kind && instance === name);
const list = (query = '') => send(world.gateway.adminUrl, `/calls${query}`);
let app;
let slow;
let events;
let streams;

beforeAll(async () => {
  [app, slow, events] = await Promise.all([addStreamingApp(world), world.add(), world.add()]);
  slow.workload.handle = () => {};
  events.workload.handle = (_request, response) =>
    response.writeHead(200, { 'Content-Type': 'text/event-stream' }).write(':\n\n');
  world.send(slow.at('/api/private-tail?private-query'), { token: world.tokens.reader }).catch(() => {});
  await until(() => slow.workload.requests.length > 0);
  events.reader = follow(await world.open(events.at('/proxy')));
  streams = await openStreams(world, app);
  await until(() => records('open', app).length === 3);
});

describe('GET /calls', () => {
  test('lists what is open, oldest first', async () => {
    expect((await list()).json.calls).toMatchObject([
      { user: 'reader', instance: slow.name, verb: 'api', status: 0 },
      { user: 'owner', instance: events.name },
      ...['stream', 'upgrade', 'tunnel'].map((type) => ({ user: 'owner', instance: app.name, type })),
    ]);
  });

  test('narrows to a user or an instance', async () => {
    for (const query of ['?user=reader', `?instance=${slow.name}`])
      expect((await list(query)).json.calls).toMatchObject([{ instance: slow.name }]);
  });

  test('lists a command that has outlived its call', async () => {
    const busy = await scripted(() => ({ state: 'running' }));
    const headers = { 'Idempotency-Key': 'key' };
    const { json } = await exec(busy, { action: 'start', argv: ['a', 'private-argument'] }, { headers });
    expect((await list()).json.commands).toMatchObject([{ user: 'owner', session: json.sessionID }]);
  });

  test('shows no token, tail, query or argument', async () => {
    expect((await list()).text).not.toMatch(new RegExp(`private-|${Object.values(world.tokens).join('|')}`));
  });

  test('lists 1,000 calls, and counts the rest', async () => {
    const open = Array(1005).fill({ head: {}, startedAt: 0 });
    const parts = {
      openCalls: { all: () => open },
      backgroundWork: () => [],
      accessLog: { userOf: async () => {} },
    };
    const { calls, omitted } = await listCalls(parts, {});
    expect([calls.length, omitted]).toEqual([1000, 5]);
  });
});

describe('an open record', () => {
  test('is not written for a slow ordinary call', () => {
    expect(records('open', slow)).toEqual([]);
  });

  test('is not written for a short stream', async () => {
    const brief = await world.add();
    (await world.openWebSocket(brief.at('/proxy'))).terminate();
    const { durationMs } = await until(() => records('access', brief)[0]);
    expect(records('open', brief)).toHaveLength(durationMs > 1000 ? 1 : 0);
  });

  test('is written once for each stream, with the id of its final record', async () => {
    streams.close();
    await until(() => records('access', app).length === 3);
    const summary = (kind) =>
      records(kind, app)
        .map(({ id, user, type }) => `${id} ${user} ${type}`)
        .sort();
    expect(summary('open')).toEqual(summary('access'));
  });

  test('of an event stream is followed by a final one, though reads are not recorded', async () => {
    events.reader.stop();
    await expect.poll(() => records('access', events)).toMatchObject([{ id: records('open', events)[0].id }]);
  });
});
