import { describe, expect, onTestFinished, test } from 'vitest';
import { template } from '../../support/gateway/manifests.js';
import { useClockedWorld } from '../../support/gateway/use-world.js';
import { clientFrame, WEBSOCKET_HEADERS } from '../../support/net/frames.js';
import { follow, head, openRaw } from '../../support/net/http.js';
import { addStreamingApp, openStreams } from '../../support/net/streams.js';
import { startTcp } from '../../support/net/tcp.js';
import { until } from '../../support/processes.js';

const RECHECK_MS = 30_000;
const world = useClockedWorld({ recheckSeconds: RECHECK_MS / 1000 });

describe('within recheckSeconds, open streams', () => {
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
    expect(await world.within(RECHECK_MS, streams.ended)).toMatchObject([
      'cut',
      { code: 1006 },
      { code: 1008, reason: expect.stringMatching(reason) },
    ]);
    await expect.poll(() => app.workload.sockets.size).toBe(0);
    await expect.poll(others.probe('still here')).toBe(true);
    others.close();
  });

  test('end when the status moves to another Service', async () => {
    const [app, next] = [await addStreamingApp(world), await addStreamingApp(world)];
    const streams = await openStreams(world, app);
    app.objects[0].status.serviceRef.name = next.name;
    await world.apply(app.objects);
    expect(await world.within(RECHECK_MS, streams.ended)).toMatchObject([
      'cut',
      { code: 1006 },
      { code: 1008, reason: expect.stringMatching(/another Service/) },
    ]);
  });

  test.each([
    ['port', (log) => (log.port = 'tcp')],
    ['path', (log) => (log.upstreamPath = '/other')],
  ])('end when the Template moves their verb to another %s', async (name, change) => {
    const moving = template(name);
    await world.apply([moving]);
    const app = await world.add({ template: name });
    const log = follow(await world.open(app.at('/log')));
    change(moving.spec.dataPlane.endpoints.log);
    await world.apply([moving]);
    expect(await world.within(RECHECK_MS, log.ending)).toBe('cut');
  });

  test('end when their Service is deleted, which is no outage', async () => {
    const app = await world.add();
    const log = follow(await world.open(app.at('/log')));
    await world.remove(app.objects[1]);
    expect(await world.within(RECHECK_MS, log.ending)).toBe('cut');
  });

  test('end when the control token’s Secret may no longer be used', async () => {
    const app = await world.add();
    const log = follow(await world.open(app.at('/log')));
    const [, , secret] = app.objects;
    await world.apply([{ ...secret, type: 'example.com/other' }]);
    expect(await world.within(RECHECK_MS, log.ending)).toBe('cut');
    await expect.poll(() => app.workload.log.destroyed).toBe(true);
  });
});

test('open streams outlast their Pod’s readiness', async () => {
  const app = await addStreamingApp(world);
  const streams = await openStreams(world, app);
  await world.remove(app.objects[3]);
  await world.pass(2 * RECHECK_MS);
  await expect.poll(streams.probe('draining')).toBe(true);
  streams.close();
});

test.each([
  ['has sent a close frame, and keeps its connection', clientFrame(0x88, Buffer.of(3, 232))],
  ['keeps sending what the tunnel refuses', clientFrame(0x81, Buffer.from('x'))],
])('a tunnel is cut within a second after recheckSeconds, though its caller %s', async (_name, frame) => {
  const app = await world.add({ backends: [await startTcp(world, () => {})] });
  const caller = await openRaw(world.gateway.port, { allowHalfOpen: true });
  caller.write(head('GET', app.at('/portforward'), world.tokens.owner, WEBSOCKET_HEADERS));
  await until(() => caller.received.startsWith('HTTP/1.1 101'));
  caller.write(frame);
  const sender = setInterval(() => caller.write(frame), 100);
  onTestFinished(() => clearInterval(sender));
  app.objects[0].metadata.uid = 'new';
  await world.apply(app.objects);
  await world.pass(RECHECK_MS + 1000);
  await expect.poll(() => caller.destroyed).toBe(true);
});
