import { execFileSync } from 'node:child_process';
import { describe, expect, test } from 'vitest';
import { scan } from '../../../dist/client/sync/local-tree.js';
import { tree } from '../../support/agent/sync.js';

describe('ignore files', () => {
  const listed = async (folder) => (await scan(folder, {})).files.map(({ path }) => path).sort();

  test('mean what they mean to git', async () => {
    const names = [
      'a.log',
      'A.LOG',
      'keep.log',
      'top',
      'build/x',
      'deep/top',
      'deep/build/x',
      'deep/er/x',
      '#x',
    ];
    const directories = ['', 'sub/', '[id]/', '(a b)/', 'why?/', 'whys/', '!x/', 'plain/'];
    const nested = '# note\n!keep.log\n/top\n!build/\ndeep/er \n\\#x\n';
    const folder = tree({
      ...Object.fromEntries(directories.flatMap((directory) => names.map((name) => [directory + name, '']))),
      ...Object.fromEntries(
        ['sub', '[id]', '(a b)', 'why?', '!x'].map((name) => [`${name}/.gitignore`, nested]),
      ),
      '.gitignore': '\ufeff*.log\r\nbuild/\r\n',
    });
    const git = (...args) => execFileSync('git', args, { cwd: folder, encoding: 'utf8' });
    const outsideRepository = await listed(folder);
    git('init', '-q');
    const sent = git('ls-files', '-zo', '--exclude-per-directory=.gitignore').split('\0').slice(0, -1);
    expect(outsideRepository).toEqual(sent.sort());
  });

  test('.sluiceignore wins over .gitignore', async () => {
    const folder = tree({
      '.gitignore': 'dist/',
      '.sluiceignore': '!dist/\n.*\ndocs',
      'dist/a': '',
      'docs/a': '',
    });
    expect(await listed(folder)).toEqual(['dist/a']);
  });
});
