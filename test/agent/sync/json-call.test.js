import { createHash } from 'node:crypto';
import { chmodSync, existsSync, readdirSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeAll, describe, expect, test } from 'vitest';
import { useAgent } from '../../support/agent/use-agent.js';
import { write } from '../../support/processes.js';

const filesOf = (tree) => Object.entries(tree).map(([path, content]) => ({ path, content }));
const digestOf = (tree) =>
  createHash('sha256')
    .update(
      Object.entries(tree)
        .flat()
        .map((part) => `${part}\0`)
        .join(''),
    )
    .digest('hex');
const sync = (agent, sourceRevision, tree) =>
  agent.post('/sync', { files: filesOf(tree), sourceRevision, sourceDigest: digestOf(tree) });

const next = { dir: 'now a file', 'file/inner': 'now a directory', 'run.sh': 'new', '😀': '' };
const version = { sourceRevision: 2, sourceDigest: digestOf(next) };

/** Takes the agent through two revisions, beside a file of the workload's own, and gives the last answer. */
async function syncTwice(agent) {
  write(agent.workdir, 'built', 'by the workload');
  // In byte order, which JavaScript's own sort would reverse for the last two.
  await sync(agent, 1, { 'dir/old': 'x', file: 'x', 'run.sh': 'old', '\uff5e': '', '😀': '' });
  chmodSync(join(agent.workdir, 'run.sh'), 0o755);
  return (await sync(agent, 2, next)).json;
}

describe('a second revision', () => {
  const agent = useAgent();
  let answer;
  beforeAll(async () => {
    answer = await syncTwice(agent);
  });

  test('is answered with what changed and what was deleted', () => {
    expect(answer).toEqual({
      phase: 'Synced',
      changed: ['dir', 'file/inner', 'run.sh'],
      deleted: ['dir/old', 'file', '\uff5e'],
      restarted: false,
      ...version,
    });
  });

  test('mirrors the tree, and leaves other files alone', () => {
    expect(readdirSync(agent.workdir, { recursive: true }).sort()).toEqual([
      '.sluice-synced.json',
      'built',
      'dir',
      'file',
      'file/inner',
      'run.sh',
      '😀',
    ]);
  });

  test('keeps a file’s mode', () => {
    expect(statSync(join(agent.workdir, 'run.sh')).mode & 0o777).toBe(0o755);
  });

  test('shows in the status', async () => {
    expect(await agent.status()).toMatchObject(version);
  });

  test('changes nothing when it is sent again', async () => {
    expect((await sync(agent, 2, next)).json.changed).toEqual([]);
  });

  test.each([
    ['an older revision', () => sync(agent, 1, next)],
    ['other files under the same revision', () => sync(agent, 2, { a: '' })],
    ['a wrong digest', () => agent.post('/sync', { ...version, files: [], sourceRevision: 3 })],
  ])('is not replaced by %s', async (_name, attempt) => {
    expect((await attempt()).status).toBe(409);
  });
});

describe('a deletion with no revision', () => {
  const agent = useAgent();
  let answer;
  beforeAll(async () => {
    await syncTwice(agent);
    answer = (await agent.post('/sync', { deletePaths: ['file', 'absent'] })).json;
  });

  test('reports only what was there', () => expect(answer.deleted).toEqual(['file']));

  test('clears the revision', async () => {
    expect((await agent.status()).sourceRevision).toBeUndefined();
  });

  test('gives the path back to the workload', async () => {
    write(agent.workdir, 'file/inner', 'now the workload’s');
    expect((await sync(agent, 3, {})).json.deleted).toEqual(['dir', 'run.sh', '😀']);
  });
});

describe('a bad sync writes nothing, inside or outside', () => {
  const agent = useAgent();
  let token;
  beforeAll(() => {
    write(agent.workdir, 'plain', '');
    symlinkSync(agent.folder, join(agent.workdir, 'out'));
    symlinkSync(join(agent.folder, 'token'), join(agent.workdir, 'link'));
    token = readFileSync(join(agent.folder, 'token'));
  });
  afterEach(() => {
    expect(readdirSync(agent.workdir).sort()).toEqual(['link', 'out', 'plain']);
    expect([existsSync(join(agent.folder, 'evil')), readFileSync(join(agent.folder, 'token'))]).toEqual([
      false,
      token,
    ]);
  });

  test.each([
    ['climbs out', '../evil', 400],
    ['is absolute', '/evil', 400],
    ['climbs out later', 'a/../../evil', 400],
    ['goes through a link', 'out/evil', 400],
    ['is a link', 'link', 400],
    ['is given twice', 'good', 400],
    ['is below another file of the sync', 'good/below', 400],
    ['is below a file of the workload', 'plain/below', 409],
    ['is empty', '', 400],
    ['has a NUL', 'a\0', 400],
    ['has half a surrogate pair', '\ud800', 400],
    ['is too deep', 'a/'.repeat(65), 400],
    ['has too long a name', 'n'.repeat(300), 400],
  ])('a path that %s', async (_name, path, code) => {
    const { json } = await agent.post('/sync', {
      files: [
        { path: 'good', content: '' },
        { path, content: 'x' },
      ],
    });
    expect(json).toMatchObject({ code, message: expect.stringContaining('files[1].path') });
  });

  test.each(['out/token', '.', '..'])('a deletion of %s', async (path) => {
    expect((await agent.post('/sync', { deletePaths: [path] })).status).toBe(400);
  });

  test('an oversized body', async () => {
    expect((await agent.post('/sync', { files: filesOf({ big: 'x'.repeat(16 << 20) }) })).status).toBe(413);
  });

  test('too many files', async () => {
    expect((await agent.post('/sync', { files: Array(1e6).fill({}) })).json.message).toMatch(
      /files: Too big/,
    );
  });
});
