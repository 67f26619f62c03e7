import { randomBytes } from 'node:crypto';
import { appendFileSync, chmodSync, readFileSync, rmSync, statSync, symlinkSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { tree } from '../../support/agent/sync.js';
import { useSync } from '../../support/agent/use-sync.js';
import { clockForTest } from '../../support/clock.js';
import { expectCommandError } from '../../support/gateway/refusals.js';
import { shellTemplate } from '../../support/gateway/sessions.js';
import { scratch, write } from '../../support/processes.js';

const { world, template, app, client, remote, textOf, sync, empty, agentFor, warningsOf } = useSync();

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
    // So that the files count as old enough for their times to be trusted.
    clockForTest().setWallTime(Date.now() + 60_000);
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
    const { replicas } = await client()
      .describe({ name })
      .then(({ components }) => components.main);
    await client().sync({ name, replica: replicas[index] }, tree({ right: '' }));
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
