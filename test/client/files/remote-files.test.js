import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, realpathSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { PassThrough, Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { temporaryIn, useFiles } from '../../support/agent/files.js';
import { tree } from '../../support/agent/sync.js';
import { clockForTest } from '../../support/clock.js';
import { scratch, until, write } from '../../support/processes.js';

const { files, remote, textOf, addStandIn, app } = useFiles();
const MIB = 2 ** 20;
const LARGE = randomBytes(3 * MIB + 1);
const stagedBytes = () => temporaryIn(remote()).map((name) => statSync(remote(name)).size)[0];

async function all(entries) {
  const found = [];
  for await (const entry of entries) found.push(entry);
  return found;
}

test.each([
  ['no bytes', () => '', Buffer.of()],
  ['text', () => 'zażółć', Buffer.from('zażółć')],
  ['a large buffer', () => LARGE, LARGE],
  ['a stream', () => Readable.from([LARGE.subarray(0, 10), LARGE.subarray(10)]), LARGE],
])('what is written from %s is read back, with the same ETag', async (_name, content, expected) => {
  const { etag } = await files().write('a/b/file', content());
  const read = await files().read('a/b/file');
  expect(read).toMatchObject({ etag, size: expected.length });
  expect((await buffer(read.body)).equals(expected)).toBe(true);
});

test.each(['100%', '%41', 'a?b=c', 'a#b', 'a\nb', 'a\\b', 'a b+c&d;e', '日本語', '...', ' a ', '-'])(
  'the name %j is kept through a write, a listing and a rename',
  async (name) => {
    await files().write(name, 'x');
    await files().rename(name, `${name}2`);
    expect(readdirSync(remote())).toEqual([`${name}2`]);
    expect(await all(files().list('.'))).toMatchObject([{ name: `${name}2` }]);
  },
);

test('a name that some server could read as ".." gets a clear error', () =>
  expect(files().write('a\\..\\b', '')).rejects.toThrow('may not hold a "." or ".." segment'));

test.each([
  [{ start: 2, end: 4 }, '234'],
  [{ start: 8 }, '89'],
  [{ end: 0 }, '0'],
  [{ start: 8, end: 100 }, '89'],
  [{ start: 10 }, ''],
])('a read of %j gives %j, and the size of the whole', async (range, expected) => {
  write(remote(), 'digits', '0123456789');
  const { body, size } = await files().read('digits', range);
  expect([await text(body), size]).toEqual([expected, 10]);
});

test('an absolute path inside the working directory is taken', async () => {
  const root = await files().root();
  await files().write(`${root}/inside`, 'x');
  expect([root, textOf('inside')]).toEqual([realpathSync(remote()), 'x']);
});

test.each(['link/../file', 'link/./../dir/../file'])(
  '%s is refused, and not taken for another file',
  async (path) => {
    write(remote(), 'file', 'top');
    write(remote(), 'dir/inner/keep', '');
    symlinkSync('dir/inner', remote('link'));
    await expect(files().remove(path)).rejects.toThrow(/after a link/);
    expect(textOf('file')).toBe('top');
  },
);

test.each([
  ['a download', () => files().download('link/../file', scratch())],
  ['an upload', () => files().upload(write(scratch(), 'file', 'new'), 'link/..')],
])('%s with ".." after a link is refused too', async (_name, copy) => {
  write(remote(), 'file', 'top');
  write(remote(), 'dir/inner/keep', '');
  symlinkSync('dir/inner', remote('link'));
  await expect(copy()).rejects.toThrow(/after a link/);
});

test('a ".." after a directory steps back from it', async () => {
  write(remote(), 'file', 'top');
  write(remote(), 'dir/keep', '');
  expect((await files().stat('dir/../file')).size).toBe(3);
});

test.each(['../token', '/elsewhere', 'a/../../token'])('%s is outside the working directory', (path) =>
  expect(files().read(path)).rejects.toMatchObject({
    status: 403,
    message: expect.stringMatching(/outside the working directory/),
  }),
);

test('stat follows a link unless it is told not to', async () => {
  write(remote(), 'file', 'abc');
  symlinkSync('file', remote('link'));
  expect(await files().stat('link')).toMatchObject({ name: 'link', type: 'file', size: 3 });
  expect(await files().stat('link', { follow: false })).toMatchObject({ type: 'symlink', target: 'file' });
});

test('a missing file is a 404 with no step', () =>
  expect(files().stat('none')).rejects.toMatchObject({ status: 404, step: undefined }));

test('a directory is not read as a file, nor a file listed', async () => {
  tree({ 'dir/file.json': '{"entries": []}' }, remote());
  await expect(files().read('dir')).rejects.toThrow('"dir" is a directory');
  await expect(all(files().list('dir/file.json'))).rejects.toThrow('is not a directory');
});

test('a listing goes on over pages', async () => {
  const names = Array.from({ length: 3500 }, (_, index) => `${index}`.padStart(250, '0'));
  for (const name of names) writeFileSync(remote(name), '');
  expect((await all(files().list(''))).map(({ name }) => name)).toEqual(names);
});

test('a large write with a stale ETag is refused', async () => {
  const { etag } = await files().write('file', 'first');
  await files().write('file', 'second');
  await expect(files().write('file', LARGE, { ifMatch: etag })).rejects.toMatchObject({ status: 412 });
  expect(textOf('file')).toBe('second');
});

test.each([
  ['its source fails', (source) => source.destroy(new Error('stopped'))],
  ['it is aborted', (_source, abort) => abort.abort(new Error('stopped'))],
])('a write leaves the old file and nothing else if %s', async (_name, stop) => {
  write(remote(), 'file', 'old');
  const [source, abort] = [new PassThrough(), new AbortController()];
  const writing = files().write('file', source, { signal: abort.signal });
  source.write(LARGE);
  await until(() => stagedBytes() === LARGE.length);
  stop(source, abort);
  await expect(writing).rejects.toThrow('stopped');
  await expect.poll(() => readdirSync(remote())).toEqual(['file']);
  expect(textOf('file')).toBe('old');
});

test('no request of a long write lasts over 10 s', async () => {
  const clock = clockForTest();
  const requests = [];
  const standIn = await addStandIn(async (request, response) => {
    const seen = { query: new URLSearchParams(request.url.split('?')[1]), bytes: 0 };
    requests.push(seen);
    for await (const chunk of request) seen.bytes += chunk.length;
    seen.hasEnded = true;
    response.writeHead(204, { 'X-Files-Version': 1, ETag: '"1"' }).end();
  });
  const source = new PassThrough();
  const writing = files(standIn).write('file', source);
  source.write(LARGE);
  await until(() => requests[1]?.bytes === LARGE.length);
  await clock.advance(10_000);
  await until(() => requests[1].hasEnded);
  source.end('more');
  await writing;
  expect(requests.map(({ query }) => Number(query.get('offset')))).toEqual([
    0,
    0,
    LARGE.length,
    LARGE.length + 4,
  ]);
});

test('a read that is cut goes on from where it was, in the same version', async () => {
  const conditions = [];
  const standIn = await addStandIn(({ headers }, response) => {
    conditions.push(headers['if-match']);
    const start = Number(/\d+/.exec(headers.range ?? '0'));
    const range = { 'Content-Range': `bytes ${start}-9/10`, 'Content-Length': 10 - start };
    response.writeHead(206, { 'X-Files-Version': 1, ETag: '"1"', ...range });
    response.write(
      '0123456789'.slice(start, start + 5),
      () => start === 0 && cut.then(() => response.destroy()),
    );
    if (start > 0) response.end();
  });
  let onRead;
  const cut = new Promise((resolve) => (onRead = resolve));
  let read = '';
  for await (const chunk of (await files(standIn).read('file')).body) {
    read += chunk;
    onRead();
  }
  expect([read, conditions]).toEqual(['0123456789', [undefined, '"1"']]);
});

test('a file that changes while it is read is never taken for whole', async () => {
  writeFileSync(remote('file'), Buffer.alloc(64 * MIB));
  const { body } = await files().read('file');
  writeFileSync(remote('file'), 'x', { flag: 'r+' });
  await expect(buffer(body)).rejects.toThrow('"file" changed while it was read');
});

test('a read that is given up lets go of the file', async () => {
  writeFileSync(remote('file'), Buffer.alloc(64 * MIB));
  const descriptors = `/proc/${app.workload.pid}/fd`;
  const isOpen = () =>
    readdirSync(descriptors).some(
      (each) => statSync(`${descriptors}/${each}`, { throwIfNoEntry: false })?.size === 64 * MIB,
    );
  const { body } = await files().read('file');
  expect(isOpen()).toBe(true);
  body.destroy();
  await expect.poll(isOpen).toBe(false);
});

test('a mode and a time are set', async () => {
  write(remote(), 'file', '');
  await files().setAttributes('file', { mode: 0o100751, modified: new Date('2020-01-02T03:04:05Z') });
  expect(await files().stat('file')).toMatchObject({ mode: 0o751, modified: '2020-01-02T03:04:05.000Z' });
});

test('a tree is removed only with recursive', async () => {
  tree({ 'dir/sub/file': '' }, remote());
  await expect(files().remove('dir')).rejects.toThrow('"dir" is a directory that is not empty');
  await files().remove('dir', { recursive: true });
  expect(readdirSync(remote())).toEqual([]);
});

test('a rename replaces a file only with replace', async () => {
  tree({ a: 'a', b: 'b' }, remote());
  await expect(files().rename('a', 'b')).rejects.toThrow('"b" already exists');
  await files().rename('a', 'b', { replace: true });
  expect(readFileSync(remote('b'), 'utf8')).toBe('a');
});

test.each([
  ['write', (path) => files().write(path, 'new')],
  ['remove', (path) => files().remove(path)],
  ['rename', (path) => files().rename('other', path, { replace: true })],
])('%s does not take a file for the directory that a path names', async (_name, change) => {
  for (const name of ['file', 'other']) write(remote(), name, name);
  for (const path of ['file/', 'file/.', 'file/a/..', `${await files().root()}/file/`])
    await expect(change(path)).rejects.toThrow('directory');
  expect(textOf('file')).toBe('file');
});
