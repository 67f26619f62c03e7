import { existsSync, readFileSync, symlinkSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { fromWholeCharacter, toWholeCharacter } from '../../../dist/cli/mcp/output.js';
import { useFiles } from '../../support/agent/files.js';
import { failed, useMcp, versionIn } from '../../support/mcp.js';
import { write } from '../../support/processes.js';

const { world, app, remote, textOf } = useFiles();
const mcp = useMcp(world, () => app.name);
const put = (path, content) => write(remote(), path, content);
const read = (path, more) => mcp.call('read_file', { path, ...more });
const save = (path, content, more) => mcp.call('write_file', { path, content, ...more });
const edit = (oldText, newText) => mcp.call('edit_file', { path: 'a', oldText, newText });
const BINARY = Buffer.from([0x89, 0x50, 0, 0xff]);

/** Follows each result's hint to the next part. */
async function allParts(name, input, key) {
  const parts = [];
  for (let at = '0'; at; at = new RegExp(`${key}=(\\d+)`).exec(parts.at(-1).head)?.[1])
    parts.push(await mcp.call(name, { ...input, [key]: Number(at) }));
  return parts;
}

test('bytes that are cut anywhere give whole characters, and lose at most three', () => {
  const property = fc.property(fc.string({ unit: 'binary' }), fc.nat(), (text, place) => {
    const bytes = Buffer.from(text);
    const at = place % (bytes.length + 1);
    const start = toWholeCharacter(bytes.subarray(0, at));
    const end = fromWholeCharacter({ bytes: bytes.subarray(at), cutBytes: at });
    expect(text.startsWith(start.toString()) && text.endsWith(end.bytes.toString())).toBe(true);
    expect([...text].length - [...`${start}${end.bytes}`].length).toBe(start.length === at ? 0 : 1);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

describe('read_file', () => {
  test('gives a byte-order mark and CRLF as they are', async () => {
    put('a', '\ufeffone\r\n');
    expect((await read('a')).body).toBe('\ufeffone\r\n');
  });

  test('says that an empty file is whole', async () => {
    put('a', '');
    expect((await read('a')).head).toMatch(/^The whole file, 0 bytes/);
  });

  test('gives a large file in parts that join up', async () => {
    put('a', '€'.repeat(30_000));
    const parts = await allParts('read_file', { path: 'a' }, 'offset');
    expect([parts.length, parts.map(({ body }) => body).join('')]).toEqual([3, textOf('a')]);
  });

  test('marks each part as one, and gives it no version', async () => {
    put('a', 'x'.repeat(32_769));
    const parts = await allParts('read_file', { path: 'a' }, 'offset');
    expect(parts.map((part) => [part.head.startsWith('Only a PART'), versionIn(part)])).toEqual([
      [true, undefined],
      [true, undefined],
    ]);
  });

  test('counts a negative offset from the end, and starts at a character', async () => {
    put('a', '€€end');
    expect((await read('a', { offset: -7 })).body).toBe('€end');
  });

  test.each([
    ['binary', BINARY],
    ['Latin-1', Buffer.from('caf\xe9', 'latin1')],
    ['UTF-16', Buffer.from('text', 'utf16le')],
  ])('does not give a %s file as text', async (_, bytes) => {
    put('a', bytes);
    expect(await read('a')).toEqual({ ...failed(/not UTF-8 text.*base64/), body: undefined });
  });

  test('gives any bytes as base64', async () => {
    put('a', BINARY);
    expect((await read('a', { encoding: 'base64' })).body).toBe(BINARY.toString('base64'));
  });

  test.each([
    ['missing', {}, /missing.*404/],
    ['.', {}, /is a directory/],
    ['../token', {}, /outside the working directory/],
    ['a', { offset: 9 }, /past the end/],
  ])('of %s with %j is an error that says why', async (path, more, message) => {
    put('a', 'short');
    expect(await read(path, more)).toMatchObject(failed(message));
  });
});

describe('write_file', () => {
  test('makes a file and its directories, whatever their names', async () => {
    await save('new dir/a?b#%.txt', 'é');
    expect(textOf('new dir/a?b#%.txt')).toBe('é');
  });

  test('does not replace a file without its version', async () => {
    put('a', 'old');
    expect([await save('a', 'new'), textOf('a')]).toMatchObject([failed(/already exists.*version/), 'old']);
  });

  test('replaces a file with the version that was read', async () => {
    put('a', 'old');
    await save('a', 'new', { version: versionIn(await read('a')) });
    expect(textOf('a')).toBe('new');
  });

  test("does not lose another's change", async () => {
    put('a', 'old');
    const version = versionIn(await read('a'));
    put('a', 'theirs');
    expect([await save('a', 'new', { version }), textOf('a')]).toMatchObject([
      failed(/has changed/),
      'theirs',
    ]);
  });

  test('replaces any file with overwrite', async () => {
    put('a', 'old');
    await save('a', 'new', { overwrite: true });
    expect(textOf('a')).toBe('new');
  });

  test('writes base64 as bytes', async () => {
    await save('a', BINARY.toString('base64'), { encoding: 'base64' });
    expect(readFileSync(remote('a'))).toEqual(BINARY);
  });

  test.each([
    ['not base64!', 'base64'],
    ['\ud800', 'utf8'],
  ])('refuses %j as %s', async (content, encoding) => {
    expect([(await save('a', content, { encoding })).isError, existsSync(remote('a'))]).toEqual([
      true,
      false,
    ]);
  });
});

describe('edit_file', () => {
  test('changes one piece of a large file, and takes the new text literally', async () => {
    const rest = 'x'.repeat(300_000);
    put('a', `\ufeffold${rest}`);
    await edit('old', '$& new');
    expect(textOf('a')).toBe(`\ufeff$& new${rest}`);
  });

  test("keeps to a file's CRLF", async () => {
    put('a', 'one\r\ntwo\r\n');
    await edit('one\ntwo', '1\n2');
    expect(textOf('a')).toBe('1\r\n2\r\n');
  });

  test.each([
    ['no match', 'b', /not in the file/],
    ['two matches', 'aaa', /more than once/],
    ['bytes that are not text', Buffer.from('aa\xe9', 'latin1'), /not UTF-8/],
    ['over 8 MiB', `aa${'x'.repeat(8 * 1024 * 1024)}`, /too many/],
  ])('leaves a file with %s alone', async (_, content, message) => {
    put('a', content);
    expect(await edit('aa', 'c')).toMatchObject(failed(message));
    expect(readFileSync(remote('a')).equals(Buffer.from(content))).toBe(true);
  });
});

describe('list_files', () => {
  test('gives each entry one line', async () => {
    put('dir/inner', '');
    put('two\nlines', 'abc');
    symlinkSync('dir', remote('link'));
    expect((await mcp.call('list_files')).body).toBe('dir/\nlink\t-> dir\n"two\\nlines"\t3\n');
  });

  test('gives a large directory in parts that join up', async () => {
    const names = Array.from({ length: 200 }, (_, index) => `${index}`.padStart(200, '0'));
    for (const name of names) put(name, '');
    const parts = await allParts('list_files', {}, 'skip');
    expect([parts.length, parts.map(({ body }) => body).join('')]).toEqual([
      2,
      `${names.join('\t0\n')}\t0\n`,
    ]);
  });
});

test('edits of one file that are sent together are all made', async () => {
  put('a', 'one two three');
  await Promise.all(['one', 'two', 'three'].map((word) => edit(word, word.toUpperCase())));
  expect(textOf('a')).toBe('ONE TWO THREE');
});

test('a path that starts with ~ is refused, and makes no directory of that name', async () => {
  expect(await save('~/.profile', '')).toMatchObject(failed(/is not the home directory/));
  expect(existsSync(remote('~'))).toBe(false);
});

test('a write with the version of a file that is gone says how to make it anew', async () => {
  expect(await save('gone', '', { version: '1' })).toMatchObject(failed(/does not exist.*leave version out/));
});
