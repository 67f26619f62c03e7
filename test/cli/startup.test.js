import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { packagesLoaded } from '../support/coverage.js';
import { startDemo } from '../support/docs/guide.js';
import { ROOT, run, runSluice, scratch } from '../support/processes.js';

let demo;
beforeAll(async () => {
  demo = await startDemo();
});
afterAll(() => demo?.stop());

async function packagesLoadedBy(args) {
  const folder = scratch();
  const result = await runSluice(args, { env: { ...process.env, ...demo.env, NODE_V8_COVERAGE: folder } });
  expect(result).toMatchObject({ code: 0 });
  return packagesLoaded(folder);
}

test.each(['--help', 'describe demo', 'logs demo', 'call demo proxy/'])(
  'sluice %s loads no package but its argument parser',
  async (command) => {
    expect(await packagesLoadedBy(command.split(' '))).toEqual(['commander']);
  },
);

test('this Node knows every V8 flag that the gateway sets', async () => {
  const program = `(await import('./dist/support/heap.js')).tuneHeap()`;
  const result = await run(process.execPath, ['--input-type=module', '-e', program], { cwd: ROOT });
  expect(result).toEqual({ code: 0, stdout: '', stderr: '' });
});

test('sluice exec loads only its argument parser and a WebSocket', async () => {
  expect(await packagesLoadedBy(['exec', 'demo', '--', 'true'])).toEqual(['commander', 'ws']);
});

test("the bundle comes with its libraries' licences", () => {
  const read = (path) => readFileSync(join(ROOT, path), 'utf8');
  expect(read('dist/bundle/LICENSES.txt')).toContain(read('node_modules/undici/LICENSE'));
});
