import { copyFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { ROOT, run, scratch, write } from './support/processes.js';

const LAYERS = [
  ...['cli', 'client', 'agent', 'gateway', 'preview', 'idle', 'decision', 'sources', 'relay'],
  ...['http', 'kube', 'protocol', 'config', 'support', 'contract'],
];
const pairs = LAYERS.flatMap((upper, index) => LAYERS.slice(index + 1).map((lower) => [upper, lower]));

let report;
const isRefused = (from, to, folder = '') => report.includes(`src/${from}/${folder}imports-${to}.ts`);

beforeAll(async () => {
  const project = scratch();
  copyFileSync(join(ROOT, 'biome.json'), join(project, 'biome.json'));
  for (const from of LAYERS) {
    for (const to of LAYERS) {
      write(project, `src/${from}/imports-${to}.ts`, `import '../${to}/file.js';\n`);
      write(project, `src/${from}/deep/imports-${to}.ts`, `import '../../${to}/deep/file.js';\n`);
    }
  }
  const flags = ['--vcs-enabled=false', '--reporter=github', '--max-diagnostics=none'];
  report = (await run(join(ROOT, 'node_modules/.bin/biome'), ['lint', ...flags], { cwd: project })).stdout;
});

test('every folder of src is a layer', () => {
  const folders = readdirSync(join(ROOT, 'src'), { withFileTypes: true }).filter((entry) =>
    entry.isDirectory(),
  );
  expect(folders.map(({ name }) => name).sort()).toEqual(LAYERS.toSorted());
});

test.each(['', 'deep/'])('the linter refuses every import that points up, from "%s"', (folder) => {
  expect(pairs.filter(([upper, lower]) => !isRefused(lower, upper, folder))).toEqual([]);
});

test('the only imports down that it refuses keep the client from the agent, and http from Kubernetes', () => {
  expect(pairs.filter(([upper, lower]) => isRefused(upper, lower)).map((pair) => pair.join(' > '))).toEqual([
    'client > agent',
    'http > kube',
    'http > protocol',
    'http > config',
    'http > contract',
  ]);
});
