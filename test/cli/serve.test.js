import { Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { expect, onTestFinished, test } from 'vitest';
import { startFilesWorld } from '../support/gateway/files-world.js';
import { open } from '../support/net/http.js';

// Stands in for the collections that V8 makes in an idle process.
const COLLECT_ON_SIGNAL = `data:text/javascript,
  process.on('SIGUSR2', async () => {
    for (let count = 0; count < 12; count++) await new Promise((next) => setTimeout(next, 100, gc()));
    console.error('collected');
  });`;

test('a download after an idle spell does not set off one full collection after another', async () => {
  const world = await startFilesWorld();
  onTestFinished(() => world.stop());
  const app = await world.add();
  const blocks = Array(1024).fill(Buffer.alloc(1 << 20));
  app.workload.handle = (_request, response) => Readable.from(blocks).pipe(response);
  const gateway = await world.addGateway({}, { nodeArgs: ['--expose-gc', '--import', COLLECT_ON_SIGNAL] });
  const collections = () => gateway.metric('nodejs_gc_duration_seconds_count', 'kind="major"');
  gateway.child.kill('SIGUSR2');
  await gateway.waitFor(/collected/);
  const before = await collections();

  await finished((await open(gateway.url, app.at('/log'), { token: world.tokens.owner })).resume());
  expect(before).toBeGreaterThan(0);
  expect((await collections()) - before).toBeLessThan(8);
  // V8 complains here of a flag that it does not know.
  expect(gateway.stderr).toBe('collected\n');
});
