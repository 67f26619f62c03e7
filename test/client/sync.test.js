import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import {
  appendFileSync,
  chmodSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
} from 'node:fs';
import { join } from 'node:path';
import { json, text } from 'node:stream/consumers';
import { beforeAll, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { scan } from '../../dist/client/sync/local-tree.js';
import { Client } from '../../dist/index.js';
import { startAgent } from '../support/agent/agent.js';
import { syncTemplate, tree } from '../support/agent/sync.js';
import { controlToken } from '../support/gateway/manifests.js';
import { expectCommandError } from '../support/gateway/refusals.js';
import { shellTemplate } from '../support/gateway/sessions.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { scratch, until, write } from '../support/processes.js';

const world = useFilesWorld();
const template = 'with-manifest';
let client;
let app;
beforeAll(async () => {
  await world.apply([syncTemplate()]);
  client = new Client({ server: world.gateway.url, token: world.tokens.owner, workspace: 'default' });
  app = await world.addAgent(['sleep', '600'], { template });
});

// Each test has a tree of its own, which would look like a wrong directory.
beforeEach(() => empty(app));

const remote = (path, agent = app.workload) => join(agent.workdir, path);
const textOf = (path, agent) => existsSync(remote(path, agent)) && readFileSync(remote(path, agent), 'utf8');
const sync = async (folder, options, { name } = app) => (await client.sync({ name }, folder, options))[0];
const empty = ({ name }) => client.sync({ name }, scratch(), { force: true });
const agentFor = async (name, options) =>
  world.own(await startAgent(['true'], { token: controlToken(name), ...options }));

async function warningsOf(folder, target) {
  const warnings = [];
  await sync(folder, { onWarning: (message) => warnings.push(message) }, target);
  return warnings;
}

describe('a sync', () => {
  test.each([0, 300, 2 << 20, (17 << 20) + 1])('carries an executable of %i random bytes', async (size) => {
    const bytes = randomBytes(size);
    const folder = tree({ [`bin/${size}`]: bytes });
    chmodSync(join(folder, `bin/${size}`), 0o755);
    await sync(folder);
    expect(readFileSync(remote(`bin/${size}`)).equals(bytes)).toBe(true);
    expect(statSync(remote(`bin/${size}`)).mode & 0o100).toBe(0o100);
  });

  test('carries more files than fit one request', async () => {
    await sync(tree(Object.fromEntries(Array.from({ length: 1001 }, (_, index) => [`many/${index}`, 'x']))));
    expect((await app.workload.get('/sync')).json.files).toHaveLength(1001);
  });

  test('keeps apart the contents of requests that overlap', async () => {
    const files = Array.from({ length: 24 }, (_, index) => [`apart/${index}`, randomBytes(700_000 + index)]);
    await sync(tree(Object.fromEntries(files)));
    const wrong = files.filter(([path, bytes]) => !readFileSync(remote(path)).equals(bytes));
    expect(wrong.map(([path]) => path)).toEqual([]);
  });

  test('sends only what differs', async () => {
    const folder = tree({ same: '1', edited: '1', gone: '1', mode: '1' });
    await sync(folder);
    rmSync(join(tree({ edited: '2' }, folder), 'gone'));
    chmodSync(join(folder, 'mode'), 0o755);
    expect(await sync(folder)).toMatchObject({ changed: ['edited', 'mode'], deleted: ['gone'] });
  });

  test('notices an edit that keeps the size and the modification time', async () => {
    const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 60_000);
    onTestFinished(() => clock.mockRestore());
    const folder = scratch();
    for (const content of ['1', '2']) {
      utimesSync(write(folder, 'dated', content), 1, 1);
      await sync(folder);
    }
    expect(textOf('dated')).toBe('2');
  });

  test('swaps a file and a directory', async () => {
    await sync(tree({ 'a/b/c': '', d: '', x: '', y: '' }));
    await sync(tree({ a: 'file', 'd/e': 'below', x: '', y: '' }));
    expect([textOf('a'), textOf('d/e')]).toEqual(['file', 'below']);
  });

  test('leaves what the workload made', async () => {
    await sync(tree({ 'web/index.js': '' }));
    write(app.workload.workdir, 'web/node_modules/left', 'here');
    await empty(app);
    expect([textOf('web/index.js'), textOf('web/node_modules/left')]).toEqual([false, 'here']);
  });

  test('leaves what the workload made where a synced file had been', async () => {
    await sync(tree({ 'dist/app.js': 'synced' }));
    rmSync(remote('dist'), { recursive: true });
    await sync(tree({}));
    write(app.workload.workdir, 'dist/app.js', 'built');
    await sync(tree({}));
    expect(textOf('dist/app.js')).toBe('built');
  });

  test('sends the rest though one file never stops growing, and names that one', async () => {
    const folder = tree({ 'dev.log': '', 'edited.js': 'new' });
    const busy = await world.add({ template });
    let sent = '';
    busy.workload.handle = async (request, response) => {
      sent += await text(request);
      // The manifest is fetched after each scan and before the files are read.
      appendFileSync(join(folder, 'dev.log'), '.');
      response.end(JSON.stringify({ version: 2, agentID: 'one', files: [] }));
    };
    await expect(sync(folder, {}, busy)).rejects.toThrow(/dev.log changed/);
    expect(sent).toContain('edited.js');
  });

  test('fails if its files reach another agent than its manifest came from', async () => {
    const split = await world.add({ template });
    split.workload.handle = (request, response) =>
      request
        .resume()
        .on('end', () => response.end(JSON.stringify({ version: 2, agentID: request.method, files: [] })));
    await expect(sync(tree({ a: '' }), {}, split)).rejects.toThrow(/another agent/);
  });

  test('starts a large file over if it changes on the way', async () => {
    const folder = tree({ moving: Buffer.alloc(5 << 20, 'a') });
    await sync(folder, {
      onProgress: vi.fn().mockImplementationOnce(() => write(folder, 'moving', Buffer.alloc(5 << 20, 'b'))),
    });
    expect(readFileSync(remote('moving')).equals(Buffer.alloc(5 << 20, 'b'))).toBe(true);
  });

  test('skips a symbolic link with a warning', async () => {
    const folder = tree({ real: '' });
    symlinkSync('real', join(folder, 'link'));
    expect(await warningsOf(folder)).toEqual(['skipped link: it is a symbolic link']);
  });
});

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

describe('a watch', () => {
  async function watch(folder, { name } = app) {
    const [stop, rounds, warnings] = [new AbortController(), [], []];
    const hooks = { onRound: (round) => rounds.push(round), onWarning: (text) => warnings.push(text) };
    const done = client.sync({ name }, folder, { watch: true, signal: stop.signal, ...hooks });
    onTestFinished(() => {
      stop.abort();
      return done;
    });
    await until(() => rounds.length > 0);
    return { rounds, warnings };
  }

  test('follows atomic saves', async () => {
    const folder = tree({ saved: '0' });
    await watch(folder);
    for (const content of ['1', '2']) {
      renameSync(write(folder, 'saved~', content), join(folder, 'saved'));
      await expect.poll(() => textOf('saved'), { timeout: 20_000 }).toBe(content);
    }
  });

  test('follows a directory that is removed and made again', async () => {
    const folder = tree({ 'src/lib/old': '' });
    await watch(folder);
    rmSync(join(folder, 'src'), { recursive: true });
    for (const content of ['1', '2']) {
      write(folder, 'src/lib/new', content);
      await until(() => textOf('src/lib/new') === content);
    }
    expect(textOf('src/lib/old')).toBe(false);
  });

  test('follows a new file in an empty directory of a repository', async () => {
    const folder = tree({ first: '' });
    execFileSync('git', ['init', '-q', folder]);
    mkdirSync(join(folder, 'empty'));
    await watch(folder);
    write(folder, 'empty/new', 'seen');
    await until(() => textOf('empty/new') === 'seen');
  });

  test('names a conflict, and goes on', async () => {
    const folder = tree({ 'both.db': 'first' });
    const { warnings } = await watch(folder);
    write(app.workload.workdir, 'both.db', 'theirs');
    write(folder, 'both.db', 'ours');
    await until(() => warnings.some((warning) => warning.includes('both.db was changed')));
    write(folder, 'after', 'sent');
    await until(() => textOf('after') === 'sent');
    expect(textOf('both.db')).toBe('theirs');
  });

  test.each(['before', 'after'])(
    "deletes the image's file in a new Pod, if it went %s the old Pod",
    async (when) => {
      const name = world.uniqueName();
      const startPod = async () => {
        const agent = await agentFor(name, { folder: tree({ 'work/old.js': 'image', 'work/other': '' }) });
        await world.add({ name, backends: [agent], template });
        return agent;
      };
      const first = await startPod();
      const folder = tree({ 'old.js': 'edited' });
      await watch(folder, { name });
      if (when === 'after') await first.stop();
      rmSync(join(folder, 'old.js'));
      if (when === 'before') await until(() => !textOf('old.js', first)).then(() => first.stop());
      const next = await startPod();
      await until(() => !textOf('old.js', next));
      expect(textOf('other', next)).toBe('');
    },
  );

  test('outlasts a Pod, and fills the next', async () => {
    const first = await world.addAgent(['true'], { template });
    const { rounds, warnings } = await watch(tree({ file: 'again' }), first);
    await first.workload.stop();
    await until(() => warnings.length > 0);
    const next = await agentFor(first.name);
    await world.add({ name: first.name, backends: [next], template });
    await until(() => rounds.length > 1);
    expect(textOf('file', next)).toBe('again');
  });
});

describe('with two replicas', () => {
  const name = 'pair';
  const backends = [];
  beforeAll(async () => {
    backends.push(...(await Promise.all([agentFor(name), agentFor(name)])));
    await world.add({ name, backends, template });
  });
  beforeEach(() => empty({ name }));

  test('the files and the command go to both', async () => {
    await world.sluice('sync', tree({ file: 'both' }), name, '--', 'cp', 'file', 'copy');
    expect(backends.map((agent) => textOf('copy', agent))).toEqual(['both', 'both']);
  });

  test.each([0, 1])('a directory that is wrong for replica %i reaches neither', async (index) => {
    const { replicas } = await client.describe({ name }).then(({ components }) => components.main);
    await client.sync({ name, replica: replicas[index] }, tree({ right: '' }));
    await expect(sync(tree({ wrong: '' }), {}, { name })).rejects.toThrow(/lacks 1 of the 1 files/);
    expect(backends.map((agent) => textOf('wrong', agent))).toEqual([false, false]);
  });

  test.each([0, 1])('a failure of replica %i is an error, and the other is synced', async (index) => {
    const path = `blocked-${index}`;
    write(backends[index].workdir, `${path}/theirs`, '');
    await expect(sync(tree({ [path]: 'x' }), {}, { name })).rejects.toThrow(/^replica .* is a directory/);
    expect(textOf(path, backends[1 - index])).toBe('x');
  });
});

describe('without a manifest', () => {
  let plain;
  beforeAll(async () => {
    plain = await world.addAgent(['true']);
  });
  beforeEach(() => empty(plain));

  test('sends the whole tree, at the next revision', async () => {
    await plain.workload.post('/sync', { files: [], sourceRevision: 7 });
    await sync(tree({ '\uff5e': '\ufeffa\r\n', '😀': '' }), {}, plain);
    expect((await plain.workload.get('/status')).json.sourceRevision).toBe(8);
    expect(textOf('\uff5e', plain.workload)).toBe('\ufeffa\r\n');
  });

  test('gets past a revision that is no longer reported', async () => {
    await plain.workload.post('/sync', { files: [], sourceRevision: 20 });
    await plain.workload.post('/sync', { files: [{ path: 'loose', content: '' }] });
    expect((await sync(tree({ next: '' }), {}, plain)).changed).toEqual(['next']);
  });

  test('names what it cannot carry', async () => {
    const folder = tree({
      'a.png': Buffer.of(255),
      'b.sh': '',
      'c/node_modules/x': '',
      'c/node_modules/y': '',
    });
    chmodSync(join(folder, 'b.sh'), 0o755);
    expect((await warningsOf(folder, plain)).join('\n')).toMatch(
      /^.*a\.png.*\nb\.sh.*\n.*c\/node_modules:.*$/,
    );
  });

  test('the command sends the rest, and exits 1, if a file is left out', async () => {
    const result = await world.sluice('sync', tree({ 'a.png': Buffer.of(255), rest: 'sent' }), plain.name);
    expect([result.code, textOf('rest', plain.workload)]).toEqual([1, 'sent']);
    expect(result.stdout).toMatch(/, 1 skipped\n$/);
  });

  test('names the largest files of a tree that is too large', async () => {
    const folder = tree({ a: 'a'.repeat(8 << 20), b: 'b'.repeat(9 << 20) });
    await expect(sync(folder, {}, plain)).rejects.toThrow(/largest are b, a/);
  });

  test.each([404, 405])('an agent that answers GET with %i gets the whole tree', async (status) => {
    const old = await world.add({ template });
    let sent;
    old.workload.handle = async (request, response) => {
      if (request.method === 'POST') sent = await json(request);
      response.writeHead(request.method === 'GET' && request.url === '/sync' ? status : 200).end('{}');
    };
    await sync(tree({ a: 'text' }), {}, old);
    expect(sent).toMatchObject({ files: [{ path: 'a', content: 'text' }], sourceRevision: 1 });
  });
});

describe('sluice sync', () => {
  test('restarts, runs the command and exits with its code', async () => {
    const folder = tree({ 'run.sh': 'echo ran; exit 3' });
    expect(await world.sluice('sync', folder, app.name, '--restart', '--', 'sh', 'run.sh')).toEqual({
      code: 3,
      stdout: expect.stringMatching(/^Synced: 1 changed, 0 deleted, restarted\nran\n$/),
      stderr: 'error: the command exited with 3\n',
    });
  });

  test('runs the command by interactive exec where that is offered, so that no output is cut', async () => {
    await world.apply([shellTemplate()]);
    const { name } = await world.addAgent(['true'], { template: 'shell' });
    const { stdout, ...rest } = await world.sluice(
      'sync',
      scratch(),
      name,
      '--',
      'sh',
      '-c',
      'seq 400000; exit 3',
    );
    expect(stdout.slice(-8)).toBe('\n400000\n');
    expect(rest).toEqual({ code: 3, stderr: 'error: the command exited with 3\n' });
  });

  test('a directory that is missing is an error', async () => {
    expectCommandError(
      await world.sluice('sync', join(scratch(), 'typo'), app.name),
      /typo is not a directory/,
    );
  });
});
