import { copyFileSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { ROOT, run, scratch, write } from './support/processes.js';

const LAYERS = [
  ...['cli', 'client', 'agent', 'gateway', 'features', 'core', 'sources', 'kube'],
  ...['http', 'protocol', 'config', 'support', 'contract'],
];
const IN_CORE = [
  'pipeline',
  'telemetry',
  'limits',
  'decision',
  'call',
  'auth',
  'relay',
  'transport',
  'confinement',
];
const pairsOf = (layers) =>
  layers.flatMap((upper, index) => layers.slice(index + 1).map((lower) => [upper, lower]));

/** A file, what it holds, and whether the linter refuses that. */
const CASES = [
  ['features/a/uses-index.ts', "import '../b/index.js';", false],
  ['features/a/uses-inside.ts', "import '../b/inside.js';", true],
  ['features/a/deep/uses-own.ts', "import '../own.js';", false],
  ['features/a/deep/uses-index.ts', "import '../../b/index.js';", false],
  ['features/a/deep/uses-inside.ts', "import '../../b/deep/inside.js';", true],
  ['features/a/deep/deeper/uses-inside.ts', "import '../../../b/inside.js';", true],
  ['gateway/uses-index.ts', "import '../features/a/index.js';", false],
  ['gateway/uses-inside.ts', "import '../features/a/inside.js';", true],
  ['cli/uses-inside.ts', "import '../features/a/inside.js';", true],
  ['core/decision/uses-feature.ts', "import '../../features/a/index.js';", true],
  ['core/decision/uses-whole.ts', "import '../core.js';", true],
  ['support/circle-a.ts', "import type { B } from './circle-b.js';\nexport type A = B[];", true],
  ['support/circle-b.ts', "import type { A } from './circle-a.js';\nexport type B = A[];", true],
  ['core/own-timer.ts', 'setTimeout(() => {}, 1);', true],
  ['../test/uses-source.js', "import '../src/index.ts';", true],
];

let report;
const isRefused = (file) => report.includes(`${join('src', file)},`);
/** A feature's files lie one folder further down. */
const fileOf = (from, to, depth) =>
  `${from}/${'deep/'.repeat(depth + Number(from === 'features'))}imports-${to}.ts`;

beforeAll(async () => {
  const project = scratch();
  const add = (file, text) => write(project, join('src', file), `${text}\n`);
  copyFileSync(join(ROOT, 'biome.json'), join(project, 'biome.json'));
  write(project, 'package.json', '{}');
  for (const [from, to] of pairsOf(LAYERS).flatMap((pair) => [pair, pair.toReversed()])) {
    for (const file of [fileOf(from, to, 0), fileOf(from, to, 1)])
      add(
        file,
        `import '${'../'.repeat(file.split('/').length - 1)}${to}/deep/${to === 'features' ? 'index' : 'file'}.js';`,
      );
  }
  for (const from of IN_CORE)
    for (const to of IN_CORE) add(`core/${from}/imports-${to}.ts`, `import '../${to}/file.js';`);
  for (const [file, text] of CASES) add(file, text);
  const flags = ['--vcs-enabled=false', '--reporter=github', '--max-diagnostics=none'];
  report = (await run(join(ROOT, 'node_modules/.bin/biome'), ['lint', ...flags], { cwd: project })).stdout;
});

test.each([
  ['src', LAYERS],
  ['src/core', IN_CORE],
])('every folder of %s is a layer', (parent, layers) => {
  const folders = readdirSync(join(ROOT, parent), { withFileTypes: true }).filter((entry) =>
    entry.isDirectory(),
  );
  expect(folders.map(({ name }) => name).sort()).toEqual(layers.toSorted());
});

test.each([0, 1])('the linter refuses every import that points up, from %i folders down', (depth) => {
  expect(pairsOf(LAYERS).filter(([upper, lower]) => !isRefused(fileOf(lower, upper, depth)))).toEqual([]);
});

test('the only imports down that it refuses keep the client and the agent apart, and http from Kubernetes', () => {
  const refused = pairsOf(LAYERS).filter(([upper, lower]) => isRefused(fileOf(upper, lower, 0)));
  expect(refused.map((pair) => pair.join(' > '))).toEqual([
    ...['client > agent', 'client > gateway', 'client > features', 'client > core'],
    ...['agent > gateway', 'agent > features', 'agent > core'],
    ...['kube > http', 'http > protocol', 'http > config', 'http > contract'],
  ]);
});

test('within the core, it refuses the imports that point up, and no others', () => {
  const verdicts = pairsOf(IN_CORE).map(([upper, lower]) =>
    [`${lower}/imports-${upper}`, `${upper}/imports-${lower}`]
      .map((file) => isRefused(`core/${file}.ts`))
      .join(),
  );
  expect(new Set(verdicts)).toEqual(new Set(['true,false']));
});

test.each(CASES)('whether the linter refuses %s', (file, _text, refuses) => {
  expect(isRefused(file)).toBe(refuses);
});
