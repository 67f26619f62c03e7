import { randomBytes } from 'node:crypto';
import {
  chmodSync,
  existsSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  statSync,
  symlinkSync,
  utimesSync,
} from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Upload } from '../../../dist/cli/ssh/sftp/upload.js';
import { Client } from '../../../dist/index.js';
import { temporaryIn } from '../../support/agent/files.js';
import { tree } from '../../support/agent/sync.js';
import { scratch, until, write } from '../../support/processes.js';
import { useSsh } from '../../support/ssh.js';

const s = useSsh();
const QUIET = { code: 0, stdout: '', stderr: '' };
const textOf = (path) => readFileSync(s.remote(path), 'utf8');

describe('scp', () => {
  test('-rp copies a tree both ways, with its modes and times', async () => {
    const files = {
      'a/big': randomBytes(5_000_001),
      'a/empty': '',
      'a/deep/a b%2F#?é': 'odd',
      'a/run': '#!',
    };
    const cwd = tree(files);
    chmodSync(join(cwd, 'a/run'), 0o750);
    utimesSync(join(cwd, 'a/run'), 1e9, 1e9);
    expect(await s.scp(['-rp', 'a', `${s.host}:there`], { cwd })).toEqual(QUIET);
    expect(await s.scp(['-rp', `${s.host}:${s.remote('there')}`, 'b'], { cwd })).toEqual(QUIET);
    expect(await s.sh('diff -r a b', { cwd })).toEqual(QUIET);
    expect(statSync(join(cwd, 'b/run'))).toMatchObject({ mode: 0o100750, mtimeMs: 1e12 });
  });

  test('replaces a longer file whole, and keeps its mode', async () => {
    chmodSync(write(s.remote(), 'file', 'the old and longer text'), 0o600);
    await s.scp([write(scratch(), 'file', 'new'), `${s.host}:`]);
    expect([textOf('file'), statSync(s.remote('file')).mode]).toEqual(['new', 0o100600]);
  });

  test('that is cut leaves the old file, and nothing else', async () => {
    write(s.remote(), 'file', 'old');
    const scp = s.start('scp', [
      '-l',
      '40000',
      write(scratch(), 'file', randomBytes(50_000_000)),
      `${s.host}:`,
    ]);
    await until(() => temporaryIn(s.remote()).length > 0);
    await scp.stop('SIGKILL');
    await expect.poll(() => readdirSync(s.remote())).toEqual(['file']);
    expect(textOf('file')).toBe('old');
  });

  test('refuses a path outside the working directory, and says what to use', async () => {
    const { code, stderr } = await s.scp([
      write(scratch(), 'file', 'text'),
      `${s.host}:${s.remote('../out')}`,
    ]);
    expect([code, existsSync(s.remote('../out'))]).toEqual([1, false]);
    expect(stderr).toMatch(/sluice: SFTP reaches only .*use rsync or scp -O/);
  });

  test.each(['missing/file', 'missing/'])('makes nothing for the target %s', async (target) => {
    const { code } = await s.scp([write(scratch(), 'file', 'text'), `${s.host}:${target}`]);
    expect([code, readdirSync(s.remote())]).toEqual([1, []]);
  });

  test('refuses a name that is not UTF-8, since two such would become one', async () => {
    const target = `${s.host}:$(printf 'caf\\351')`;
    const { code, stderr } = await s.sh(`scp -F ${s.config} ${write(scratch(), 'file', 'text')} ${target}`);
    expect([code, stderr, readdirSync(s.remote())]).toEqual([1, expect.stringMatching(/not UTF-8/), []]);
  });

  test("is refused in Sluice's words to a caller who may only exec", async () => {
    write(s.remote(), 'file', 'secret');
    const { code, stderr } = await s.scp([`${s.host}:file`, scratch()], { user: 'commander' });
    expect([code, stderr]).toEqual([
      1,
      expect.stringMatching(/^sluice: user "commander" cannot get instances\/files/),
    ]);
  });
});

describe('sftp', () => {
  test('makes, lists, links, renames and removes', async () => {
    const cwd = tree({ file: 'text' });
    const batch = ['mkdir d', 'put file d/a', 'chmod 640 d/a', 'rename d/a d/b', 'ln -s b d/link', 'ls -l d'];
    const more = ['mkdir e', 'put file e/gone', 'rm e/gone', 'rmdir e', 'get d/link back'];
    const { code, stdout, stderr } = await s.sftp(s.host, [...batch, ...more].join('\n'), { cwd });
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    expect(stdout).toMatch(/^-rw-r----- .* 4 .* b$/m);
    expect([readdirSync(s.remote()), readlinkSync(s.remote('d/link'))]).toEqual([['d'], 'b']);
    expect(readFileSync(join(cwd, 'back'), 'utf8')).toBe('text');
  });

  test('resumes an upload and a download', async () => {
    const bytes = randomBytes(2_000_000);
    const cwd = tree({ whole: bytes, part: bytes.subarray(0, 700_001) });
    write(s.remote(), 'file', bytes.subarray(0, 1_234_567));
    await s.sftp(s.host, 'reput whole file\nreget file part', { cwd });
    expect([s.remote('file'), join(cwd, 'part')].map((path) => bytes.equals(readFileSync(path)))).toEqual([
      true,
      true,
    ]);
  });

  test('takes .. after a link as the parent of its target', async () => {
    tree({ file: 'kept', 'real/file': 'gone', 'real/deep/other': '' }, s.remote());
    symlinkSync('real/deep', s.remote('link'));
    await s.sftp(s.host, 'rm link/../file');
    expect(['file', 'real/file'].map((path) => existsSync(s.remote(path)))).toEqual([true, false]);
  });

  test('gives up on .. after a loop of links', async () => {
    symlinkSync('loop', s.remote('loop'));
    expect((await s.sftp(s.host, 'cd loop/..')).stderr).toMatch(/too many links/);
  });

  test('does not rename onto a file', async () => {
    tree({ a: 'a', b: 'b' }, s.remote());
    const { code } = await s.sftp(s.host, 'rename a b');
    expect([code, textOf('a'), textOf('b')]).toEqual([1, 'a', 'b']);
  });
});

describe('a file that is open for writing', () => {
  async function openFile(old, flags) {
    write(s.remote(), 'file', old);
    const files = new Client({ server: s.world.gateway.url, token: s.world.tokens.owner }).files({
      name: s.app.name,
    });
    return new Upload(files, { path: 'file', old: await files.stat('file'), ...flags });
  }
  const bytes = fc.uint8Array({ minLength: 1, maxLength: 12 }).map(Buffer.from);
  const step = fc.oneof(fc.record({ offset: fc.nat(30), bytes }), fc.record({ size: fc.nat(40) }));
  const resized = (content, size) => Buffer.concat([content], size);

  test('ends as a local one would, or is refused and left as it was', async () => {
    const flags = fc.record({ truncates: fc.boolean(), appends: fc.boolean() });
    const property = fc.asyncProperty(
      bytes,
      flags,
      fc.array(step, { maxLength: 3 }),
      async (old, flags, steps) => {
        const upload = await openFile(old, flags);
        let expected = flags.truncates ? Buffer.alloc(0) : old;
        let isRefused = false;
        for (const { offset, bytes, size } of steps) {
          const start = flags.appends ? expected.length : offset;
          expected = resized(expected, size ?? Math.max(expected.length, start + bytes.length));
          bytes?.copy(expected, start);
          await (bytes ? upload.write(offset, bytes) : upload.change({ size })).catch((error) => {
            expect(error.message).toMatch(/cannot go back/);
            isRefused = true;
          });
        }
        expect(await upload.commit().then(() => false, Boolean)).toBe(isRefused);
        expect(readFileSync(s.remote('file'))).toEqual(isRefused ? old : expected);
      },
    );
    await fc.assert(property, { seed: 25, numRuns: 80 });
  });

  test('to append does not undo what someone else has added meanwhile', async () => {
    const upload = await openFile('old', { appends: true });
    await upload.write(0, Buffer.from(' mine'));
    write(s.remote(), 'file', 'old theirs');
    await expect(upload.commit()).rejects.toMatchObject({ status: 412 });
    expect(textOf('file')).toBe('old theirs');
  });
});
