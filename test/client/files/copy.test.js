import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { temporaryIn, useFiles } from '../../support/agent/files.js';
import { tree } from '../../support/agent/sync.js';
import { CLI, scratch, start, startSluice, until, write } from '../../support/processes.js';

const { world, app, files, remote, textOf, addStandIn } = useFiles();
const MARK = { 'X-Files-Version': 1 };
const entry = (name, type, more) => ({
  name,
  type,
  size: 1,
  mode: 0o755,
  modified: '2020-01-01T00:00:00Z',
  ...more,
});
const namesIn = (folder) => fs.readdirSync(folder, { recursive: true }).sort();

function snapshot(folder) {
  return fs.readdirSync(folder).map((name) => {
    const path = join(folder, name);
    const stats = fs.lstatSync(path);
    if (stats.isSymbolicLink()) return [name, fs.readlinkSync(path)];
    return [name, stats.mode, stats.isFile() ? fs.readFileSync(path, 'base64') : snapshot(path)];
  });
}

describe.each([
  ['upload', () => [scratch(), remote()]],
  ['download', () => [remote(), scratch()]],
])('%s', (way, ends) => {
  /** Paths are absolute on both sides, and keep their last slash or dot. */
  function sides(contents, existing = {}) {
    const [from, to] = ends().map((folder) => fs.realpathSync(folder));
    tree(contents, from);
    tree(existing, to);
    return {
      from,
      to,
      copy: (source, target, options) => files()[way](`${from}/${source}`, `${to}/${target}`, options),
    };
  }

  test('keeps the bytes, modes, links and empty directories of a tree', async () => {
    const { from, to, copy } = sides({
      'app/bin/run': '#!',
      'app/large': randomBytes(2 ** 20),
      'app/a b/%#?': '',
    });
    fs.mkdirSync(join(from, 'app/empty'), 0o700);
    fs.symlinkSync('../large', join(from, 'app/bin/link'));
    for (const [path, mode] of Object.entries({ 'bin/run': 0o755, large: 0o400, 'a b': 0o750 }))
      fs.chmodSync(join(from, 'app', path), mode);
    await copy('app', '');
    expect(snapshot(to)).toEqual(snapshot(from));
  });

  test.each([
    ['src/a', 'new', ['new']],
    ['src/a', 'old', ['old/a']],
    ['src/a', 'new/', ['new', 'new/a']],
    ['src/a', 'new/.', ['new', 'new/a']],
    ['src', 'new', ['new', 'new/a']],
    ['src', 'old', ['old/src', 'old/src/a']],
    ['src/', 'old', ['old/src', 'old/src/a']],
    ['src/.', 'old', ['old/a']],
  ])('of %s to %s makes %j', async (source, target, made) => {
    const { to, copy } = sides({ 'src/a': '' }, { 'old/kept': '' });
    await copy(source, target);
    expect(namesIn(to)).toEqual([...made, 'old', 'old/kept'].sort());
  });

  test('does not put a tree in the place of a file', async () => {
    const { copy } = sides({ 'src/a': '' }, { file: 'kept' });
    await expect(copy('src', 'file')).rejects.toThrow('exists, and is not a directory');
  });

  test.each(['file/', 'file/.'])('to %s leaves the file of that name', async (target) => {
    const { to, copy } = sides({ a: 'new' }, { file: 'kept' });
    await expect(copy('a', target)).rejects.toThrow(/not a directory|below a file/);
    expect(fs.readFileSync(join(to, 'file'), 'utf8')).toBe('kept');
  });

  test('copies the rest of a tree, and then fails for what it could not copy', async () => {
    const { from, to, copy } = sides({ 'src/z': '' });
    execFileSync('mkfifo', [join(from, 'src/pipe')]);
    fs.symlinkSync('../elsewhere', join(from, 'src/link'));
    fs.writeFileSync(Buffer.from(join(from, 'src/caf\xe9'), 'latin1'), '');
    const warnings = [];
    const copying = copy('src', '', { onWarning: (message) => warnings.push(message) });
    await expect(copying).rejects.toThrow('3 entries were not copied');
    expect([namesIn(to), warnings.length]).toEqual([['src', 'src/z'], 3]);
  });

  test('reports its progress up to the whole', async () => {
    const { copy } = sides({ file: 'abc' });
    const reports = [];
    await copy('file', '', { onProgress: (progress) => reports.push(progress) });
    expect(reports.at(-1)).toEqual({ copiedBytes: 3, totalBytes: 3, copiedFiles: 1 });
  });
});

test('an upload of a file that changes meanwhile leaves the old one', async () => {
  write(remote(), 'file', 'old');
  const local = write(scratch(), 'file', Buffer.alloc(2 ** 21));
  const onProgress = () => fs.appendFileSync(local, 'more');
  await expect(files().upload(local, 'file', { onProgress })).rejects.toThrow('changed while it was read');
  expect(textOf('file')).toBe('old');
});

test('a download makes nothing that the umask forbids', async () => {
  tree({ 'open/file': '', 'closed/file': '' }, remote());
  const modes = { open: 0o777, 'open/file': 0o777, closed: 0o577 };
  for (const [path, mode] of Object.entries(modes)) fs.chmodSync(remote(path), mode);
  const folder = scratch();
  await files().download('.', folder);
  const made = Object.keys(modes).map((path) => fs.statSync(join(folder, path)).mode & 0o777);
  for (const top of [folder, remote()]) fs.chmodSync(join(top, 'closed'), 0o700);
  expect(made).toEqual(Object.values(modes).map((mode) => mode & ~process.umask()));
});

test('a download over a private file leaves it private', async () => {
  fs.chmodSync(write(remote(), '.env', 'new'), 0o644);
  const local = write(scratch(), '.env', 'old');
  fs.chmodSync(local, 0o600);
  await files().download('.env', local);
  expect(fs.statSync(local).mode & 0o777).toBe(0o600);
});

test('a download to a FIFO writes into it, and does not replace it', async () => {
  write(remote(), 'file', 'abc');
  const pipe = join(scratch(), 'pipe');
  execFileSync('mkfifo', [pipe]);
  const reader = start('cat', [pipe]);
  await files().download('file', pipe);
  await reader.exited;
  expect(reader.stdout).toBe('abc');
});

/** An agent whose every directory holds what `entriesAt` says. */
const addListing = (entriesAt) =>
  addStandIn(({ url }, response) => {
    const answer = url.includes('op=stat')
      ? entry('../named', 'directory')
      : { entries: url.includes('limit=') && entriesAt(url) };
    if (answer.entries === false)
      return response.writeHead(200, { ...MARK, ETag: '"1"', 'Content-Length': 1 }).end('x');
    response.writeHead(200, { ...MARK, 'Content-Type': 'application/json' }).end(JSON.stringify(answer));
  });

test('a download does not go through a link that is listed again as a directory', async () => {
  // Each pair is one chance for the link to land while the directory is being made.
  const pairs = Array.from({ length: 500 }, (_, index) => [
    entry(`${index}`, 'symlink', { target: 'planted' }),
    entry(`${index}`, 'directory'),
  ]);
  const standIn = await addListing((url) => (url.includes('/dir?') ? pairs.flat() : [entry('a', 'file')]));
  const [folder, outside] = [tree({ 'dir/kept': '' }), scratch()];
  fs.symlinkSync(outside, join(folder, 'dir/planted'));
  await expect(files(standIn).download('dir', folder)).rejects.toThrow('not copied');
  expect(fs.readdirSync(outside)).toEqual([]);
});

test('whatever an agent lists, a download writes nothing outside its destination', async () => {
  let listings;
  const standIn = await addListing(() => listings.shift() ?? []);
  const top = fs.realpathSync(scratch());
  const names = fc.oneof(
    { weight: 12, arbitrary: fc.constantFrom('a', 'b', 'planted') },
    fc.constantFrom('..', '../out', 'a/../../out', `${top}/out`, '.', ''),
  );
  const types = fc.constantFrom('file', 'directory', 'symlink');
  const targets = fc.constantFrom('..', '../..', '../out', 'a/..', '.', `${top}/out`, 'b');
  const entries = fc
    .tuple(names, types, targets)
    .map(([name, type, target]) => entry(name, type, { target }));
  await fc.assert(
    fc.asyncProperty(
      fc.array(fc.array(entries, { minLength: 3, maxLength: 6 }), { minLength: 3 }),
      async (all) => {
        listings = [...all];
        fs.rmSync(join(top, 'in'), { recursive: true, force: true });
        for (const name of ['in/dir', 'out']) fs.mkdirSync(join(top, name), { recursive: true });
        fs.symlinkSync('../../out', join(top, 'in/dir/planted'));
        await files(standIn)
          .download('dir', join(top, 'in'))
          .catch(() => {});
        expect(['', 'in', 'out'].map((name) => fs.readdirSync(join(top, name)))).toEqual([
          ['in', 'out'],
          ['dir'],
          [],
        ]);
        for (const path of ['a', 'b'].map((name) => join(top, 'in/dir', name)))
          if (fs.existsSync(path)) expect(fs.realpathSync.native(path)).toContain(join(top, 'in/dir'));
      },
    ),
    { seed: 24, numRuns: 60 },
  );
});

describe('sluice cp', () => {
  test('copies a file there and back', async () => {
    const folder = tree({ 'a:b': 'abc' });
    await world.sluice('cp', `${folder}/a:b`, `${app.name}:`);
    const back = await world.sluice('cp', `instances/${app.name}:a:b`, `${folder}/back`);
    expect([back.code, back.stderr, fs.readFileSync(`${folder}/back`, 'utf8')]).toEqual([0, '', 'abc']);
  });

  test.each([
    [() => ['a', 'b'], 'exactly one side must be NAME:PATH'],
    [() => ['x:a', 'y:b'], 'exactly one side must be NAME:PATH'],
    [() => [CLI, `${app.name}:~/a`], 'is not the home directory'],
    [() => [`${app.name}:none`, scratch()], '"none" does not exist'],
    [() => [join(scratch(), 'none'), `${app.name}:`], 'on this machine: no such file or directory'],
  ])('fails with a clear error (%#)', async (paths, message) => {
    expect(await world.sluice('cp', ...paths())).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(message),
    });
  });

  test.each([
    ['is cut', ({ cut }) => cut(), 1],
    ['is interrupted', ({ cp }) => cp.child.kill('SIGINT'), 130],
  ])('leaves the old local file, and nothing else, if a download %s', async (_name, stop, code) => {
    let cut;
    const standIn = await addStandIn(({ url }, response) => {
      if (url.includes('op=stat'))
        return response.writeHead(200, MARK).end(JSON.stringify(entry('file', 'file')));
      if (cut) return response.writeHead(404, MARK).end();
      response.writeHead(200, { ...MARK, ETag: '"1"', 'Content-Length': 100 }).write('new');
      cut = () => response.destroy();
    });
    const folder = tree({ file: 'old' });
    const cp = startSluice(['cp', `${standIn.name}:file`, folder], world.env());
    await until(() => temporaryIn(folder).some((name) => fs.statSync(join(folder, name)).size > 0));
    stop({ cut, cp });
    expect(await cp.exited).toBe(code);
    expect([namesIn(folder), fs.readFileSync(join(folder, 'file'), 'utf8')]).toEqual([['file'], 'old']);
  });

  test('to /dev/stdout adds to the file that its output goes to', async () => {
    write(remote(), 'file', 'new\n');
    const log = write(scratch(), 'log', 'old\n');
    const script = '{ "$@"; echo end; } >> "$0"';
    const argv = ['-c', script, log, process.execPath, CLI, 'cp', `${app.name}:file`, '/dev/stdout'];
    await start('sh', argv, world.env()).exited;
    expect(fs.readFileSync(log, 'utf8')).toBe('old\nnew\nend\n');
  });

  test('shows its progress on a terminal', async () => {
    const { spawn } = await import('@lydell/node-pty');
    const argv = [CLI, 'cp', write(scratch(), 'file', Buffer.alloc(2 ** 20)), `${app.name}:`];
    let shown = '';
    spawn(process.execPath, argv, world.env()).onData((text) => (shown += text));
    await until(() => fs.existsSync(remote('file')) && shown !== '');
    expect(shown).toContain('Copied 0.5 of 1.0 MiB');
  });
});
