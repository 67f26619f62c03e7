import { expect, test } from 'vitest';
import { expectCommandError } from '../support/gateway/refusals.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { runSluice } from '../support/processes.js';

const world = useFilesWorld();

test('sends standard input as the body', async () => {
  const app = await world.addAgent(['true']);
  const body = JSON.stringify({ files: [{ path: 'a.txt', content: 'synced' }], sourceRevision: 1 });
  expect(
    (await runSluice(['call', app.name, 'sync', '-d', '@-'], { ...world.env(), input: body })).stdout,
  ).toContain('"Synced"');
});

test.each([
  ['CONNECT', ['proxy', '-X', 'CONNECT'], /switch of protocols/],
  ['an unknown verb', ['nope'], /it offers status, proxy/],
  ['a method that the verb lacks', ['api', '-X', 'put'], /GET, POST \(405\)/],
])('%s is a one-line error', async (_name, args, cause) => {
  const { name } = await world.add();
  expectCommandError(await world.sluice('call', name, ...args), cause);
});

test('sends a header as often as it is given', async () => {
  const { name, workload } = await world.add();
  await world.sluice('call', name, 'api', '-H', 'X-Tag: a', '-H', 'x-tag: b');
  expect(workload.requests[0].headersDistinct['x-tag']).toEqual(['a', 'b']);
});
