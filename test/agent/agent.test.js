import { createHash, randomBytes } from 'node:crypto';
import { chmodSync, existsSync, readdirSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, describe, expect, test } from 'vitest';
import { startAgent } from '../support/agent.js';
import { follow, open, send } from '../support/http.js';
import { isRunning, until, write } from '../support/processes.js';

let agent;
const launch = async (script, options) => {
  agent = await startAgent(['sh', '-c', script], options);
};
const logs = async (query = '') => (await agent.get(`/logs${query}`)).text;
const status = async () => (await agent.get('/status')).json;
afterEach(async () => {
  expect(await agent.stop('SIGTERM')).toBe(0);
});

test('every route but the probes needs the token, which no child sees', async () => {
  await launch('env', { token: 'a-long-secret', env: { COPY: 'Bearer a-long-secret', KEPT: 'yes' } });
  for (const [url, method, path] of [
    [agent.url, 'GET', '/logs'],
    [agent.url, 'POST', '/restart'],
    [agent.execUrl, 'POST', '/exec'],
  ]) {
    expect((await send(url, path, { method, headers: { 'X-Sandbox-Control-Token': 'wrong' } })).status).toBe(
      401,
    );
    expect((await send(url, '/readyz')).status).toBe(200);
  }
  expect((await send(agent.url, '/exec', { method: 'POST', headers: agent.headers })).status).toBe(404);
  await expect.poll(logs).toContain('KEPT=yes');
  expect(await logs()).not.toContain('a-long-secret');
  expect((await agent.post('/env', { env: { A: 'a-long-secret' } })).status).toBe(400);
});

describe('supervising', () => {
  test('a restart ends the whole group, even one that ignores SIGTERM, and keeps the log', async () => {
    await launch('trap "" TERM; sleep 100 & echo "$! $GREETING"; wait');
    const child = Number(await until(logs));
    const before = await status();
    expect((await agent.post('/env', { env: { GREETING: 'hello' } })).json).toEqual({
      phase: 'EnvUpdated',
      applied: ['GREETING'],
      restarted: false,
    });
    expect((await agent.post('/restart')).json).toEqual({ restarted: true });
    expect(isRunning(child)).toBe(false);
    expect(await status()).toMatchObject({
      running: true,
      exitCode: 137,
      attemptID: expect.not.stringContaining(before.attemptID),
    });
    await expect.poll(logs).toMatch(new RegExp(`^${child} \\n\\d+ hello\\n$`));
  });

  test('a command that is down keeps its code, and "auto" restarts only that', async () => {
    await launch('test -e ready && exec sleep 100; exit 3');
    await expect.poll(status).toMatchObject({ running: false, exitCode: 3 });
    const sync = { files: [{ path: 'ready', content: '' }], restart: 'auto' };
    expect((await agent.post('/sync', sync)).json.restarted).toBe(true);
    expect((await agent.post('/sync', sync)).json.restarted).toBe(false);
  });
});

describe('logs', () => {
  test('give a tail, and resume from a cursor', async () => {
    await launch('printf "one\\ntwo\\nthree\\n"');
    await expect.poll(logs).toBe('one\ntwo\nthree\n');
    expect([await logs('?tailLines=2'), await logs('?tailLines=0')]).toEqual(['two\nthree\n', '']);
    const cursor = (await agent.get('/logs?tailLines=1&cursor=')).headers['x-log-cursor'];
    await agent.post('/restart');
    await expect.poll(() => logs(`?cursor=${cursor}`)).toBe('three\none\ntwo\nthree\n');
    expect((await agent.get('/logs?cursor=abc.1')).headers['x-log-missed-bytes']).toBe('unknown');
    expect((await agent.get('/logs?tailLines=-1')).json).toMatchObject({
      code: 400,
      message: expect.stringContaining('tailLines'),
    });
  });

  test('go on after a line longer than the buffer, past a follower that never reads', async () => {
    await launch(
      'until test -e go; do sleep 0.05; done; head -c 50000000 /dev/zero; echo; echo after; exec sleep 100',
    );
    const stalled = await open(agent.url, '/logs?follow=true&cursor=', { headers: agent.headers });
    const reader = follow(await open(agent.url, '/logs?follow=true', { headers: agent.headers }));
    write(agent.workdir, 'go', '');
    await expect.poll(() => reader.text.endsWith('after\n')).toBe(true);
    const resumed = await agent.get(`/logs?cursor=${stalled.headers['x-log-cursor']}`);
    expect([resumed.text, resumed.headers['x-log-missed-bytes']]).toEqual(['after\n', '50000001']);
    expect(await follow(stalled).ending).toBe('cut');
  });
});

describe('sync', () => {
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
  const sync = (sourceRevision, tree) =>
    agent.post('/sync', { files: filesOf(tree), sourceRevision, sourceDigest: digestOf(tree) });
  const tree = () => readdirSync(agent.workdir, { recursive: true }).sort();

  test('with a revision, mirrors the tree and leaves other files alone', async () => {
    await launch('true');
    write(agent.workdir, 'built', 'by the workload');
    // In byte order, which JavaScript's own sort would reverse for the last two.
    await sync(1, { 'dir/old': 'x', file: 'x', 'run.sh': 'old', '\uff5e': '', '😀': '' });
    chmodSync(join(agent.workdir, 'run.sh'), 0o755);
    const next = { dir: 'now a file', 'file/inner': 'now a directory', 'run.sh': 'new', '😀': '' };
    const version = { sourceRevision: 2, sourceDigest: digestOf(next) };
    expect((await sync(2, next)).json).toEqual({
      phase: 'Synced',
      changed: ['dir', 'file/inner', 'run.sh'],
      deleted: ['dir/old', 'file', '\uff5e'],
      restarted: false,
      ...version,
    });
    expect(tree()).toEqual(['built', 'dir', 'file', 'file/inner', 'run.sh', '😀']);
    expect(statSync(join(agent.workdir, 'run.sh')).mode & 0o777).toBe(0o755);
    expect(await status()).toMatchObject(version);

    expect((await sync(2, next)).json.changed).toEqual([]);
    const wrongDigest = await agent.post('/sync', {
      files: [],
      sourceRevision: 3,
      sourceDigest: version.sourceDigest,
    });
    expect(
      [await sync(1, next), await sync(2, { a: '' }), wrongDigest].map((answer) => answer.status),
    ).toEqual([409, 409, 409]);
    expect((await agent.post('/sync', { deletePaths: ['file', 'absent'] })).json.deleted).toEqual(['file']);
    expect((await status()).sourceRevision).toBeUndefined();
    write(agent.workdir, 'file/inner', 'now the workload’s');
    expect((await sync(3, {})).json.deleted).toEqual(['dir', 'run.sh', '😀']);
  });

  test('writes nothing if anything is wrong, and nothing outside', async () => {
    await launch('true');
    write(agent.workdir, 'plain', '');
    symlinkSync(agent.folder, join(agent.workdir, 'out'));
    symlinkSync(join(agent.folder, 'token'), join(agent.workdir, 'link'));
    const token = readFileSync(join(agent.folder, 'token'));
    for (const path of [
      '../evil',
      '/evil',
      'a/../../evil',
      'out/evil',
      'link',
      'good',
      'good/below',
      'plain/below',
      '',
      'a\0',
      '\ud800',
      'a/'.repeat(65),
      'n'.repeat(300),
    ]) {
      const { json } = await agent.post('/sync', {
        files: [
          { path: 'good', content: '' },
          { path, content: 'x' },
        ],
      });
      expect(json, path).toMatchObject({
        code: path === 'plain/below' ? 409 : 400,
        message: expect.stringContaining('files[1].path'),
      });
    }
    for (const path of ['out/token', '.', '..'])
      expect((await agent.post('/sync', { deletePaths: [path] })).status).toBe(400);
    expect((await agent.post('/sync', { files: filesOf({ big: 'x'.repeat(16 << 20) }) })).status).toBe(413);
    expect((await agent.post('/sync', { files: Array(1e6).fill({}) })).json.message).toMatch(
      /files: Too big/,
    );
    expect(readdirSync(agent.workdir).sort()).toEqual(['link', 'out', 'plain']);
    expect([existsSync(join(agent.folder, 'evil')), readFileSync(join(agent.folder, 'token'))]).toEqual([
      false,
      token,
    ]);
  });
});

describe('exec', () => {
  function session(argv, fields) {
    const id = randomBytes(16).toString('hex');
    const names = { sessionID: id, requestID: id, callerKey: 'caller' };
    const act = async (action, more) => (await agent.post('/exec', { action, ...names, ...more })).json;
    const start = (more) => act('start', { fingerprint: 'f', argv, ...fields, ...more });
    const finish = async () => {
      await start();
      await until(async () => (await act('poll')).state !== 'running');
      return act('poll');
    };
    return { act, start, finish };
  }
  const shell = (script, fields) => session(['sh', '-c', script], fields);

  test('reports how a command ended', async () => {
    await launch('true');
    expect(await shell('echo out; echo err >&2; exit 7').finish()).toMatchObject({
      state: 'failed',
      exitCode: 7,
      stdout: 'out\n',
      stderr: 'err\n',
    });
    expect(await shell('kill -9 $$').finish()).toMatchObject({ state: 'failed', exitCode: 137 });
    expect(await session(['no-such-program']).finish()).toMatchObject({ state: 'failed', exitCode: 127 });
    expect(await session(['echo', '$HOME; x']).finish()).toMatchObject({
      state: 'succeeded',
      stdout: '$HOME; x\n',
    });
    expect(await shell('printf ééé', { maxOutputBytes: 5 }).finish()).toMatchObject({
      state: 'succeeded',
      stdout: 'éé',
      truncated: true,
    });
  });

  test.each([
    ['endless output', 'echo $$; exec yes', 'timed_out'],
    ['a command that ignores SIGTERM', 'trap "" TERM; sleep 100 & echo $!; wait', 'timed_out'],
    ['children left behind', 'sleep 100 & echo $!', 'succeeded'],
  ])('ends %s, with nothing left of its group', async (_name, script, state) => {
    await launch('true');
    const result = await shell(script, { timeoutMs: 700 }).finish();
    expect(result.state).toBe(state);
    expect(result.stdout.length).toBeLessThanOrEqual(262_144);
    await expect.poll(() => isRunning(Number(/^\d+/.exec(result.stdout)[0]))).toBe(false);
  });

  test('shows output while running and after a cancel, and holds up no sync', async () => {
    await launch('true');
    const command = shell('echo started; sleep 100');
    await command.start();
    await expect.poll(() => command.act('poll')).toMatchObject({ state: 'running', stdout: 'started\n' });
    expect((await agent.post('/sync', { files: [{ path: 'a', content: '' }] })).status).toBe(200);
    expect(await command.act('cancel')).toMatchObject({ state: 'canceled', stdout: 'started\n' });
  });

  test('guards a session', async () => {
    await launch('true');
    symlinkSync(agent.folder, join(agent.workdir, 'out'));
    const command = shell('echo $$');
    expect(await command.act('poll')).toMatchObject({ code: 404 });
    expect(await command.start({ sourceRevision: 1 })).toMatchObject({ code: 409 });
    expect(await command.start({ workDir: 'out' })).toMatchObject({ code: 400 });
    expect(await command.start({ shell: true })).toMatchObject({
      code: 400,
      message: expect.stringContaining('shell'),
    });
    expect(await command.finish()).toEqual(await command.start());
    expect(await command.start({ fingerprint: 'other' })).toMatchObject({ code: 409 });
    expect(await command.act('cancel', { callerKey: 'other' })).toMatchObject({ code: 403 });
  });

  test('lets finished sessions give way, but not a running one', async () => {
    await launch('true');
    const [running, first] = [shell('sleep 100'), session(['true'])];
    await running.start();
    await first.finish();
    for (let batch = 0; batch < 15; batch++) {
      const results = await Promise.all(Array.from({ length: 20 }, () => session(['true']).finish()));
      expect(new Set(results.map(({ state }) => state))).toEqual(new Set(['succeeded']));
    }
    expect([(await running.act('poll')).state, (await first.act('poll')).code]).toEqual(['running', 404]);
    await running.act('cancel');
    await session(['true']).finish();
    expect((await running.act('poll')).state).toBe('canceled');
  });
});
