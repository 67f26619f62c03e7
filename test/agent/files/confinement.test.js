import * as fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { leadsInside } from '../../../dist/protocol/files.js';
import { callFiles, clear } from '../../support/agent/files.js';
import { tree } from '../../support/agent/sync.js';
import { agentForTest, useAgent } from '../../support/agent/use-agent.js';
import { scratch, start, write } from '../../support/processes.js';

// The working directory is `work`. All that a path could reach by mistake lies beside it, in the test's own folder.
const top = fs.realpathSync(scratch());
const folder = join(top, 'x/x/x/x/x/x/x/x');
const agent = useAgent('true', { folder });
const at = (path) => join(agent.workdir, path);
const call = (...args) => callFiles(agent, ...args);
const SEED = 24;

beforeEach(() => {
  clear(agent.workdir);
  tree({ 'out/a': 'OUTSIDE', 'out/b/a': 'OUTSIDE', 'out/OUTSIDE': '', 'work2/a': 'OUTSIDE' }, folder);
});

/** All that is outside, with the time of its last change of any kind. */
function outside(directory = top) {
  return fs.readdirSync(directory).flatMap((name) => {
    const path = join(directory, name);
    if (path === agent.workdir) return [];
    const stats = fs.lstatSync(path);
    return [`${path} ${stats.ctimeMs}`, ...(stats.isDirectory() ? outside(path) : [])];
  });
}

const callsOn = (path, other) => [
  ['GET', path],
  ['GET', `${path}?op=stat`],
  ['PUT', path, { body: 'put' }],
  ['PUT', `${path}?op=mkdir&mode=750`],
  ['PUT', `${path}?op=attributes&mode=755`],
  ['PUT', `${path}?op=rename&replace=true&to=${other}`],
  ['PUT', `${path}?op=symlink&target=${other}`],
  ['DELETE', `${path}?recursive=true`],
];

const pathOf = (names, maxLength) =>
  fc.array(fc.constantFrom(...names), { minLength: 1, maxLength }).map((each) => each.join('/'));
const ODD_NAMES = ['..', '%2e%2e', '..%2f..', '.', '', 'out', '%2F', '..%5c', '%252e%252e'];
const paths = fc.oneof(
  { weight: 4, arbitrary: pathOf(['a', 'b', 'c'], 3) },
  pathOf(['a', 'b', ...ODD_NAMES], 4),
);
const targets = fc.oneof(
  fc.constantFrom('../out', '../out/a', '../out/new', '../../out', '../work2', '..'),
  pathOf(['a', 'b', 'c', '..', '.', 'out', 'work'], 3),
  pathOf(['a', 'out', 'work', 'work2', '..'], 3).map((path) => `${folder}/${path}`),
);
const links = fc.array(fc.tuple(fc.constantFrom('a', 'c', 'b/a', 'b/c'), targets), {
  minLength: 2,
  maxLength: 4,
});

function plant(planted) {
  clear(agent.workdir);
  tree({ 'b/b': 'inside', 'b/d/b': 'inside' }, agent.workdir);
  for (const [path, target] of new Map(planted)) fs.symlinkSync(target, at(path));
}

test('no path or link reads or changes what is outside', async () => {
  const before = outside();
  const calls = fc.array(fc.tuple(fc.nat(7), paths, paths), { minLength: 8, maxLength: 8 });
  await fc.assert(
    fc.asyncProperty(links, calls, async (planted, chosen) => {
      plant(planted);
      for (const [index, path, other] of chosen) {
        const { status, text } = await call(...callsOn(path, other)[index]);
        expect(text).not.toContain('OUTSIDE');
        expect(status).toBeLessThan(500);
      }
      expect(outside()).toEqual(before);
    }),
    { seed: SEED, numRuns: 120 },
  );
});

test('a directory that keeps turning into a link leads nowhere outside', async () => {
  const before = outside();
  const swap = `
    const fs = require('fs');
    const steps = [
      () => fs.mkdirSync('real/b', { recursive: true }),
      () => fs.writeFileSync('real/a', 'inside'),
      () => fs.symlinkSync('../out', 'link'),
      ...Array(20).fill([['real', 'dir'], ['dir', 'real'], ['link', 'dir'], ['dir', 'link']]).flat()
        .map(([from, to]) => () => fs.renameSync(from, to)),
      () => fs.renameSync('dir', 'aside-' + process.hrtime.bigint()),
    ];
    console.log('swapping');
    for (const end = Date.now() + 60000; Date.now() < end; ) for (const step of steps) try { step(); } catch {}`;
  const swapper = start(process.execPath, ['-e', swap], { cwd: agent.workdir });
  onTestFinished(() => swapper.stop('SIGKILL'));
  await swapper.waitFor(/swapping/);
  const calls = ['dir/a', 'dir/b', 'dir/b/a'].flatMap((path) => callsOn(path, 'moved'));
  for (const each of fc.sample(fc.constantFrom(...calls, ['GET', 'dir']), { seed: SEED, numRuns: 700 }))
    expect((await call(...each)).text).not.toContain('OUTSIDE');
  expect(outside()).toEqual(before);
});

test('links that each lead inside cannot be chained to lead outside', () => {
  const relative = fc.oneof(fc.constantFrom('../..', 'a/..'), pathOf(['a', 'b', 'c', '..', '.'], 3));
  const chains = fc.array(fc.tuple(fc.constantFrom('a', 'b/c', 'b/d/a', 'b/d/c'), relative), {
    minLength: 4,
  });
  fc.assert(
    fc.property(chains, (chain) => {
      const planted = chain.filter(([path, target]) => leadsInside(target, path.split('/').length - 1));
      plant(planted);
      for (const [path] of planted)
        if (fs.existsSync(at(path)))
          expect(`${fs.realpathSync.native(at(path))}/`).toContain(`${agent.workdir}/`);
    }),
    { seed: SEED, numRuns: 150 },
  );
});

describe('a link that stays inside', () => {
  test.each([
    ['is relative', () => '../dir/file'],
    ['is absolute', () => at('dir/file')],
    ['goes by way of the parent', () => '../../work/dir/file'],
  ])('is read through if it %s', async (_name, target) => {
    tree({ 'dir/file': 'inside', 'links/.keep': '' }, agent.workdir);
    fs.symlinkSync(target(), at('links/link'));
    expect((await call('GET', 'links/link')).text).toBe('inside');
  });

  test('is written through, and stays a link', async () => {
    fs.symlinkSync('dir/file', at('link'));
    await call('PUT', 'link', { body: 'new' });
    expect([fs.readlinkSync(at('link')), fs.readFileSync(at('dir/file'), 'utf8')]).toEqual([
      'dir/file',
      'new',
    ]);
  });

  test('is removed without its target', async () => {
    write(agent.workdir, 'dir/file', '');
    fs.symlinkSync('dir', at('link'));
    await call('DELETE', 'link?recursive=true');
    expect(fs.readdirSync(agent.workdir, { recursive: true })).toEqual(['dir', 'dir/file']);
  });
});

test('a hard link to a token that has been rotated is not served', async () => {
  const rotating = await agentForTest();
  fs.linkSync(join(rotating.folder, 'token'), join(rotating.workdir, 'old'));
  fs.renameSync(write(rotating.folder, 'next', 'next-token'), join(rotating.folder, 'token'));
  const headers = { 'X-Sandbox-Control-Token': 'next-token' };
  expect((await callFiles(rotating, 'GET', 'old', { headers })).status).toBe(403);
});

describe("a Secret's volume inside the working directory", () => {
  const own = scratch();
  const work = join(own, 'work');
  tree(
    { 'run/secret/..now/token': 'agent-control-token', 'run/secret/..next/token': 'next', file: '' },
    work,
  );
  fs.symlinkSync('..now', join(work, 'run/secret/..data'));
  fs.symlinkSync('..data/token', join(work, 'run/secret/token'));
  fs.symlinkSync('run/secret/token', join(work, 'soft'));
  fs.linkSync(join(work, 'run/secret/..now/token'), join(work, 'hard'));
  const holder = useAgent('true', {
    folder: own,
    moreFlags: ['--token-file', join(work, 'run/secret/token')],
  });

  test.each([
    ['GET', 'run/secret/token'],
    ['GET', 'run/secret/..now/token'],
    ['GET', 'run/secret/..next/token'],
    ['GET', 'soft'],
    ['GET', 'hard'],
    ['PUT', 'run/secret/token'],
    ['PUT', 'soft'],
    ['PUT', 'hard?op=attributes&mode=0'],
    ['PUT', 'run?op=attributes&mode=0'],
    ['PUT', 'run?op=rename&to=moved'],
    ['PUT', 'run/secret/token?op=rename&to=moved'],
    ['PUT', 'file?op=rename&replace=true&to=run/secret/token'],
    ['PUT', 'run/secret/token?op=symlink&target=../../file'],
    ['DELETE', 'run/secret/token'],
    ['DELETE', 'run/secret/..data'],
    ['DELETE', 'run?recursive=true'],
  ])('%s %s is refused', async (method, path) => {
    expect((await callFiles(holder, method, path)).status).toBe(403);
  });

  test('leaves a file beside it writable', async () => {
    expect((await callFiles(holder, 'PUT', 'run/other')).status).toBe(201);
  });
});
