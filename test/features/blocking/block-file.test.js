import { renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { followBlockFile, loadBlockFile } from '../../../dist/features/blocking/block-list.js';
import { scratch, until, write } from '../../support/processes.js';

const ALICE = 'users: [alice]\n';

async function follow({ onTestFinished }, file, optional = false) {
  const blockFile = await loadBlockFile({ file, optional });
  const [lists, errors] = [[], []];
  const users = () => [...blockFile.value.users];
  followBlockFile(blockFile, { info: () => lists.push(users()), error: ({ error }) => errors.push(error) });
  onTestFinished(() => blockFile.close());
  return { users, lists, errors };
}

describe('at the start', () => {
  test('a byte-order mark is skipped', async () => {
    const { value: list } = await loadBlockFile({ file: write(scratch(), 'block.yaml', `\ufeff${ALICE}`) });
    expect([...list.users]).toEqual(['alice']);
  });

  test('a missing file is an error', async () => {
    await expect(loadBlockFile({ file: join(scratch(), 'none') })).rejects.toThrow(/^block.file: .*ENOENT/);
  });

  test('a broken file is an error, even if it is optional', async () => {
    const file = write(scratch(), 'block.yaml', 'users: alice');
    await expect(loadBlockFile({ file, optional: true })).rejects.toThrow(/^block.file: .*must be a list/);
  });
});

describe.concurrent('later', () => {
  test('a ConfigMap’s swapped symlink is followed', async (context) => {
    const folder = scratch();
    write(folder, 'first/block.yaml', '');
    write(folder, 'second/block.yaml', ALICE);
    symlinkSync('first', join(folder, '..data'));
    symlinkSync('..data/block.yaml', join(folder, 'block.yaml'));
    const { users, lists } = await follow(context, join(folder, 'block.yaml'));
    symlinkSync('second', join(folder, '..next'));
    renameSync(join(folder, '..next'), join(folder, '..data'));
    await until(() => lists.length > 0);
    expect(users()).toEqual(['alice']);
  });

  test.for([
    ['broken', (folder) => write(folder, 'block.yaml', 'users: [bob'), /line 1/],
    ['deleted', (folder) => rmSync(join(folder, 'block.yaml')), /ENOENT/],
  ])('a %s file keeps the last list, and is logged once', async ([, damage, cause], context) => {
    const folder = scratch();
    const { users, errors } = await follow(context, write(folder, 'block.yaml', ALICE));
    damage(folder);
    await until(() => errors.length > 0);
    await sleep(500);
    expect({ users: users(), errors }).toEqual({ users: ['alice'], errors: [expect.stringMatching(cause)] });
  });

  test('a file that is caught half-written unblocks no one', async (context) => {
    const folder = scratch();
    const { lists } = await follow(context, write(folder, 'block.yaml', ALICE));
    for (const text of ['', 'users:\n- ali', 'users:\n- alice\n- bob\n']) {
      write(folder, 'block.yaml', text);
      await sleep(250);
    }
    await until(() => lists.length > 0);
    expect(lists).toEqual([['alice', 'bob']]);
  });

  test('an optional file may come and go', async (context) => {
    const folder = scratch();
    const { lists } = await follow(context, join(folder, 'block.yaml'), true);
    const file = write(folder, 'block.yaml', ALICE);
    await until(() => lists.length === 1);
    rmSync(file);
    await until(() => lists.length === 2);
    expect(lists).toEqual([['alice'], []]);
  });
});
