import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { scan } from '../../../dist/client/sync/local-tree.js';
import { tree } from '../../support/agent/sync.js';
import { scratch, write } from '../../support/processes.js';

afterEach(() => vi.unstubAllEnvs());

const git = (folder, ...args) =>
  execFileSync('git', ['-C', folder, '-c', 'user.name=a', '-c', 'user.email=a@a.test', ...args], {
    stdio: 'pipe',
  });
const listed = async (...path) => (await scan(join(...path), {})).files.map((file) => file.path).sort();

function repository(files, folder = scratch()) {
  git(folder, 'init', '-q');
  return tree(files, folder);
}

test.each(['.gitignore', '.git/info/exclude', '.sluiceignore'])(
  "the repository's %s holds in a subdirectory",
  async (file) => {
    const folder = repository({ [file]: '.env', 'web/.env': '', 'web/index.js': '' });
    expect(await listed(folder, 'web')).toEqual(['index.js']);
  },
);

test("the user's own ignore file holds", async () => {
  vi.stubEnv('XDG_CONFIG_HOME', tree({ 'git/ignore': '.env' }));
  expect(await listed(repository({ '.env': '', a: '' }))).toEqual(['a']);
});

test('a tracked file is sent though .gitignore matches it', async () => {
  const folder = repository({ 'web/lib/tracked': '', 'web/lib/other': '', '.gitignore': 'lib/' });
  git(folder, 'add', '-f', 'web/lib/tracked');
  expect(await listed(folder, 'web')).toEqual(['lib/tracked']);
});

test('a tracked file that .gitignore matches can be deleted', async () => {
  const folder = repository({ 'a.log': '', '.gitignore': '*.log' });
  git(folder, 'add', '-f', 'a.log');
  rmSync(join(folder, 'a.log'));
  expect((await scan(folder, {})).excludes('a.log')).toBe(false);
});

test('an ignored file that is not there is left out, and not gone', async () => {
  const { excludes } = await scan(repository({ '.git/info/exclude': 'data/' }), {});
  expect([excludes('data/app.db'), excludes('src/old.js')]).toEqual([true, false]);
});

test('.sluiceignore leaves out a tracked file', async () => {
  const folder = repository({ '.sluiceignore': '.*\ndocs/', 'docs/a': '', b: '' });
  git(folder, 'add', '.');
  expect(await listed(folder)).toEqual(['b']);
});

test('a directory that .sluiceignore takes back is sent, less what other patterns match', async () => {
  const folder = repository({
    '.gitignore': 'dist/',
    '.git/info/exclude': '.*',
    '.sluiceignore': '!dist/',
    'dist/js/a': '',
    'dist/.env': '',
  });
  expect([await listed(folder), await listed(folder, 'dist')]).toEqual([['dist/js/a'], ['js/a']]);
});

test('a directory that git ignores is an error', async () => {
  await expect(listed(repository({ '.gitignore': 'dist', 'dist/a': '' }), 'dist')).rejects.toThrow(
    /git ignores/,
  );
});

test('a directory that only .sluiceignore leaves out can be named', async () => {
  expect(await listed(repository({ '.sluiceignore': 'web', 'web/a': '' }), 'web')).toEqual(['a']);
});

test('a submodule has the files that its own git lists', async () => {
  const library = repository({ 'lib.js': '', '.gitignore': '.*' });
  git(library, 'add', '.');
  git(library, 'commit', '-qm', 'first');
  const folder = repository({ '.gitignore': '.*\n*.js' });
  git(folder, '-c', 'protocol.file.allow=always', 'submodule', 'add', '-f', library, 'vendor/lib');
  tree(
    { '.git/modules/vendor/lib/info/exclude': 'secret', 'vendor/lib/secret': '', 'vendor/lib/new': '' },
    folder,
  );
  expect(await listed(folder, 'vendor')).toEqual(['lib/lib.js', 'lib/new']);
});

test.each([
  ['a repository', repository],
  ['a plain directory', tree],
])('a repository inside %s keeps the rules of both', async (_name, make) => {
  const folder = make({ '.gitignore': '.*', 'inner/.env': '', 'inner/a': '' });
  repository({ '.git/info/exclude': 'secret', secret: '' }, join(folder, 'inner'));
  expect(await listed(folder)).toEqual(['inner/a']);
});

test("the repository's fsmonitor is not run", async () => {
  const folder = repository({ a: '' });
  git(folder, 'add', 'a');
  const hook = write(scratch(), 'hook', '#!/bin/sh\ntouch "$0.ran"\n');
  chmodSync(hook, 0o755);
  git(folder, 'config', 'core.fsmonitor', hook);
  await listed(folder);
  expect(existsSync(`${hook}.ran`)).toBe(false);
});

test("a hook's GIT_DIR does not change the repository", async () => {
  const folder = repository({ '.git/info/exclude': '.env', '.env': '', a: '' });
  vi.stubEnv('GIT_DIR', join(repository({}), '.git'));
  expect(await listed(folder)).toEqual(['a']);
});

test('a repository that git cannot read is an error', async () => {
  await expect(listed(repository({ '.git/index': 'damaged' }))).rejects.toThrow(/only git can tell.*index/);
});

test('with no git, a repository is an error', async () => {
  const folder = repository({ 'web/a': '' });
  vi.stubEnv('PATH', scratch());
  await expect(listed(folder, 'web')).rejects.toThrow(/git is not on PATH/);
});

test('with no git, a plain directory is sent', async () => {
  vi.stubEnv('PATH', scratch());
  expect(await listed(tree({ '.gitignore': '.*', a: '' }))).toEqual(['a']);
});
