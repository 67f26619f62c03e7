// What a sync does when the workload has changed files too.
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { json, text } from 'node:stream/consumers';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { Client } from '../../../dist/index.js';
import { startAgent } from '../../support/agent/agent.js';
import { syncTemplate, tree } from '../../support/agent/sync.js';
import { controlToken } from '../../support/gateway/manifests.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { scratch, write } from '../../support/processes.js';

const world = useFilesWorld();
const template = 'with-manifest';
const DESCRIBE = '{"describe":true,"sourceRevision":1}';
let client;
let app;
let folder;
beforeAll(async () => {
  await world.apply([syncTemplate()]);
  client = new Client({ server: world.gateway.url, token: world.tokens.owner, workspace: 'default' });
});

const at = (path) => join(app.workload.workdir, path);
const textOf = (path) => existsSync(at(path)) && readFileSync(at(path), 'utf8');
const modeOf = (path) => statSync(at(path)).mode & 0o777;
const appWrites = (path, text) => write(app.workload.workdir, path, text);
const sync = async (options, from = folder) => (await client.sync({ name: app.name }, from, options))[0];
const sluiceSync = (...flags) => world.sluice('sync', folder, app.name, ...flags);

/** Each test starts with three files, synced into a directory that has nothing else. */
function useSyncedApp(options) {
  beforeAll(async () => {
    app = await world.addAgent(['true'], options);
  });
  beforeEach(async () => {
    await app.workload.post('/sync', { deletePaths: readdirSync(app.workload.workdir) });
    folder = tree({ 'app.db': 'seed', 'index.js': 'one', README: '' });
    await sync();
  });
}

async function startOnImage(files) {
  const name = world.uniqueName();
  const image = scratch();
  tree(files, join(image, 'work'));
  const agent = world.own(await startAgent(['true'], { token: controlToken(name), folder: image }));
  app = await world.add({ name, backends: [agent], template });
}

describe.each([
  ['with GET', { template }],
  ['without GET', {}],
])('%s on the verb,', (_name, options) => {
  useSyncedApp(options);

  test("the app's change outlasts an edit of another file", async () => {
    appWrites('app.db', 'rows');
    write(folder, 'index.js', 'two');
    expect(await sync()).toMatchObject({ changed: ['index.js'], kept: ['app.db'] });
    expect(textOf('app.db')).toBe('rows');
  });

  describe.each([
    ['edited', () => write(folder, 'app.db', 'ours'), 'ours'],
    ['deleted', () => rmSync(join(folder, 'app.db')), false],
  ])('a file that the app has changed and the user has %s', (_how, change, forced) => {
    beforeEach(() => {
      appWrites('app.db', 'rows');
      change();
    });

    test('stays and is named, while the rest arrive', async () => {
      write(folder, 'index.js', 'two');
      await expect(sync()).rejects.toThrow(/app.db was changed in the workload/);
      expect([textOf('app.db'), textOf('index.js')]).toEqual(['rows', 'two']);
    });

    test('gives way to force', async () => {
      await sync({ force: true });
      expect(textOf('app.db')).toBe(forced);
    });

    test('is no conflict once it is ignored', async () => {
      write(folder, '.sluiceignore', 'app.db');
      await sync();
      expect(textOf('app.db')).toBe('rows');
    });
  });

  test('a file that the app has made is not overwritten', async () => {
    appWrites('new.db', 'rows');
    write(folder, 'new.db', 'ours');
    await expect(sync()).rejects.toThrow(/new.db was changed/);
    expect(textOf('new.db')).toBe('rows');
  });

  test('a file that both sides have made alike can be edited again', async () => {
    appWrites('index.js', 'formatted');
    for (const text of ['formatted', 'next']) await sync({}, tree({ 'index.js': text }, folder));
    expect(textOf('index.js')).toBe('next');
  });

  test('a file that becomes ignored stays, even with force', async () => {
    write(folder, '.gitignore', '*.db');
    await sync({ force: true });
    expect(textOf('app.db')).toBe('seed');
  });

  test('a file of the JSON call stays, even with force', async () => {
    await app.workload.post('/sync', { files: [{ path: 'note', content: 'called' }] });
    await sync({ force: true });
    expect(textOf('note')).toBe('called');
  });

  test.each([
    ['an empty', {}],
    ['a wrong', { README: '', other: 'x' }],
  ])('%s directory changes nothing', async (_which, files) => {
    await expect(sync({}, tree(files))).rejects.toThrow(/lacks \d of the 3 files.*--force/);
    expect([textOf('index.js'), textOf('other')]).toEqual(['one', false]);
  });

  test('force deletes most of the files', async () => {
    expect((await sync({ force: true }, scratch())).deleted).toHaveLength(3);
  });

  test.each(['new', 'index.js'])('%s stays private', async (path) => {
    chmodSync(write(folder, path, 'one'), 0o600);
    await sync();
    expect(modeOf(path)).toBe(0o600);
  });
});

describe('a round', () => {
  useSyncedApp({ template });

  test('leaves a file that the app changes while it is under way', async () => {
    write(folder, 'app.db', Buffer.alloc(3 << 20));
    await expect(
      sync({ onProgress: ({ sentBytes }) => sentBytes < 3 << 20 && appWrites('app.db', 'rows') }),
    ).rejects.toThrow(/app.db was changed/);
    expect(textOf('app.db')).toBe('rows');
  });

  test('leaves a file that has become a link', async () => {
    rmSync(join(folder, 'app.db'));
    symlinkSync('README', join(folder, 'app.db'));
    await sync({ onWarning() {} });
    expect(textOf('app.db')).toBe('seed');
  });

  test('keeps a large file private', async () => {
    chmodSync(write(folder, 'large', Buffer.alloc(3 << 20)), 0o600);
    await sync();
    expect(modeOf('large')).toBe(0o600);
  });

  test('opens a private file when the user does', async () => {
    for (const mode of [0o600, 0o644]) {
      chmodSync(join(folder, 'index.js'), mode);
      await sync();
    }
    expect(modeOf('index.js')).toBe(0o644);
  });

  test('names each file that is refused, sends the rest, and exits 1', async () => {
    appWrites('a/theirs', '');
    appWrites('b', '');
    tree({ a: 'x', 'b/below': 'x', [`${'d/'.repeat(64)}deep`]: 'x', z: 'sent' }, folder);
    const { code, stdout, stderr } = await sluiceSync();
    expect([code, stdout, textOf('z')]).toEqual([1, 'Synced: 1 changed, 0 deleted, 3 refused\n', 'sent']);
    for (const named of ['a is a directory', 'b/below lies below', 'deep must be at most 64 deep'])
      expect(stderr).toContain(named);
  });

  test('names what it deletes', async () => {
    rmSync(join(folder, 'README'));
    expect(await sluiceSync()).toEqual({
      code: 0,
      stdout: 'Synced: 0 changed, 1 deleted\n',
      stderr: 'deleted README\n',
    });
  });

  test('is shown by --dry-run, which changes and runs nothing', async () => {
    appWrites('app.db', 'rows');
    rmSync(join(tree({ 'index.js': 'two' }, folder), 'README'));
    expect((await sluiceSync('--dry-run', '--restart', '--', 'touch', 'ran')).stdout).toBe(
      'would write index.js\nwould delete README\nwould keep app.db\nWould sync: 1 changed, 1 deleted, 1 kept\n',
    );
    expect(['index.js', 'README', 'ran'].map(textOf)).toEqual(['one', '', false]);
  });

  test('takes --force', async () => {
    appWrites('app.db', 'rows');
    await sluiceSync('--force');
    expect(textOf('app.db')).toBe('seed');
  });
});

test("only the image's files that differ are written", async () => {
  await startOnImage({ same: 'image', edited: 'image' });
  expect((await sync({}, tree({ same: 'image', edited: 'ours' }))).changed).toEqual(['edited']);
});

describe('under a record of version 0.1, a file', () => {
  beforeAll(() => {
    const files = { alike: 'a', differs: 'a', absent: 'a' };
    return startOnImage({ ...files, '.sluice-synced.json': { files: Object.keys(files), directories: [] } });
  });

  test('that differs is not overwritten', async () => {
    await expect(sync({}, tree({ differs: 'b' }))).rejects.toThrow(/differs may have been changed/);
  });

  test('that the directory lacks is not deleted', async () => {
    expect(await sync({}, scratch())).toMatchObject({
      deleted: [],
      kept: expect.arrayContaining(['absent']),
    });
  });

  test('that is alike counts as synced', async () => {
    for (const alike of ['a', 'b']) await sync({}, tree({ alike }));
    expect(textOf('alike')).toBe('b');
  });
});

test.each([
  ['a manifest with no version', { template }, 200, []],
  ['no GET on its verb', {}, 200, [DESCRIBE]],
  ['no manifest', { template }, 404, [DESCRIBE]],
])(
  'an older agent with %s gets no file, even with force, and is named for an upgrade',
  async (_name, options, status, expected) => {
    app = await world.add(options);
    const posted = [];
    app.workload.handle = async (request, response) => {
      if (request.method === 'GET') return response.writeHead(status).end('{"agentID":"old","files":[]}');
      posted.push(await text(request));
      response.writeHead(400).end('{"message":"invalid request: describe: is not a field of this request"}');
    };
    await expect(sync({ force: true }, tree({ a: '' }))).rejects.toThrow(/upgrade the agent/);
    expect(posted).toEqual(expected);
  },
);

describe("an agent that has no manifest, as Faros' has none,", () => {
  const trees = [];
  beforeAll(async () => {
    app = await world.add();
    app.workload.handle = async (request, response) => {
      const body = request.method === 'POST' ? await json(request) : undefined;
      if (body && !body.sourceDigest) return response.writeHead(400).end('a revision needs a digest');
      if (body) trees.push(body);
      response.end('{"sourceRevision":1}');
    };
  });

  test('gets the whole tree, and no field of its own', async () => {
    await sync({}, tree({ a: 'text' }));
    expect(trees.splice(0)).toEqual([
      { files: [{ path: 'a', content: 'text' }], sourceRevision: 2, sourceDigest: expect.any(String) },
    ]);
  });

  test.each([
    ['an empty directory', {}, {}, /--force deletes/],
    ['a dry run', { dryRun: true }, { a: '' }, /no dry run/],
  ])('is sent nothing by %s', async (_name, options, files, message) => {
    await expect(sync(options, tree(files))).rejects.toThrow(message);
    expect(trees).toEqual([]);
  });
});
