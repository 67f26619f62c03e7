import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, describe, expect, test } from 'vitest';
import { startAgent } from '../../support/agent/agent.js';
import { callFiles, clear, startPut, temporaryIn } from '../../support/agent/files.js';
import { postBatch, tree } from '../../support/agent/sync.js';
import { agentForTest, useAgent } from '../../support/agent/use-agent.js';
import { send } from '../../support/net/http.js';
import { until, write } from '../../support/processes.js';

const agent = useAgent();
beforeEach(() => clear(agent.workdir));
const at = (path) => join(agent.workdir, path);
const call = (...args) => callFiles(agent, ...args);
const modeOf = (path) => statSync(at(path)).mode & 0o7777;
const UPLOAD = 'upload=0123456789abcdef';

async function begunPut(path, headers, on = agent) {
  const count = temporaryIn(on.workdir).length;
  const put = startPut(on, path, headers);
  put.write('new');
  await until(() => temporaryIn(on.workdir).length > count);
  return put;
}

test.each([
  ['GET', {}],
  ['PUT', {}],
  ['PUT', { 'Sluice-Files': 'read' }],
  ['DELETE', { 'Sluice-Files': 'read' }],
])('%s with the token and the headers %j is refused', async (method, more) => {
  write(agent.workdir, 'file', 'x');
  expect(
    (await send(agent.url, '/files/file', { method, headers: { ...agent.headers, ...more } })).status,
  ).toBe(403);
});

test("the gateway's header is nothing without the token", async () => {
  expect((await send(agent.url, '/files', { headers: { 'Sluice-Files': 'read' } })).status).toBe(401);
});

test('nothing is served if the working directory is /', async () => {
  const atRoot = await agentForTest('true', { moreFlags: ['--workdir', '/'] });
  const { status, text } = await callFiles(atRoot, 'GET', `${atRoot.workdir.slice(1)}?op=stat`);
  expect([status, text]).toEqual([409, expect.stringContaining('the working directory is /')]);
});

describe('GET', () => {
  test('never serves a file as a page', async () => {
    write(agent.workdir, 'index.html', '<script></script>');
    expect((await call('GET', 'index.html')).headers).toMatchObject({
      'content-type': 'application/octet-stream',
      'content-disposition': 'attachment',
      'x-content-type-options': 'nosniff',
      'content-security-policy': expect.stringContaining('sandbox'),
    });
  });

  test.each([
    [{ Range: 'bytes=-3' }, 206, '789'],
    [{ Range: 'Bytes=7-' }, 206, '789'],
    [{ Range: 'bytes=10-' }, 416, expect.stringContaining('has only 10 bytes')],
    [{ Range: 'bytes=0-1,4-5' }, 200, '0123456789'],
    [{ Range: 'bytes=0-1', 'If-Range': '"old"' }, 200, '0123456789'],
    [{ 'If-None-Match': '*' }, 304, ''],
    [{ 'If-Match': '"old"' }, 412, expect.stringContaining('has changed')],
  ])('with %j is a %i', async (headers, status, text) => {
    write(agent.workdir, 'digits', '0123456789');
    expect(await call('GET', 'digits', { headers })).toMatchObject({ status, text });
  });

  test('has the headers that HEAD gives', async () => {
    write(agent.workdir, 'file', 'abc');
    const { etag } = (await call('GET', 'file')).headers;
    expect(await call('HEAD', 'file')).toMatchObject({ text: '', headers: { etag, 'content-length': '3' } });
  });

  test('lists a directory in pages, in the order of its names', async () => {
    tree({ e: '', a: 'abc', 'd/x': '', c: '', b: '', f: '', g: '' }, agent.workdir);
    const pages = [];
    for (let next = ''; next !== undefined; ) {
      const { json } = await call('GET', `?limit=2&continue=${next}`);
      pages.push(json.entries.map(({ name }) => name).join(''));
      next = json.continue;
    }
    expect(pages).toEqual(['ab', 'cd', 'ef', 'g']);
  });

  test("leaves the agent's own files out of a listing", async () => {
    await agent.post('/sync', { files: [{ path: 'synced', content: '' }] });
    const put = await begunPut('file');
    expect((await call('GET', '')).json.entries).toMatchObject([{ name: 'synced' }]);
    await put.end().status;
  });
});

describe('a name that is not UTF-8', () => {
  beforeEach(() => {
    mkdirSync(at('dir'));
    writeFileSync(Buffer.from(at('dir/caf\xe9'), 'latin1'), '');
  });

  test('is listed as "other"', async () => {
    expect((await call('GET', 'dir')).json.entries).toMatchObject([{ name: 'caf\ufffd', type: 'other' }]);
  });

  test('goes with its tree', async () => {
    await call('DELETE', 'dir?recursive=true');
    expect(readdirSync(agent.workdir)).toEqual([]);
  });
});

test.each(['GET', 'PUT'])('%s of a FIFO is refused, and does not wait', async (method) => {
  execFileSync('mkfifo', [at('pipe')]);
  expect((await call(method, 'pipe')).json.message).toBe('"pipe" is not a regular file');
});

describe('PUT', () => {
  test.each([
    ['file', 0o751],
    ['file?mode=600', 0o600],
  ])('of %s leaves the mode %o', async (path, mode) => {
    chmodSync(write(agent.workdir, 'file', 'old'), 0o751);
    await call('PUT', path, { body: 'new' });
    expect(modeOf('file')).toBe(mode);
  });

  test.each(['application/json', 'nonsense'])('takes any bytes as %s', async (type) => {
    await call('PUT', 'file', { body: '{', headers: { 'Content-Type': type } });
    expect(readFileSync(at('file'), 'utf8')).toBe('{');
  });

  test.each([
    ['file?opp=mkdir', {}],
    ['file?op=chmod', {}],
    ['file?mode=4755', {}],
    ['file', { 'Content-Range': 'bytes 0-0/9' }],
    ['file/', {}],
    ['a/%2e%2e/file', {}],
    ['file%00', {}],
  ])('of %s with %j is a 400 that changes nothing', async (path, headers) => {
    write(agent.workdir, 'file', 'old');
    const { status } = await call('PUT', path, { headers });
    expect([status, readFileSync(at('file'), 'utf8')]).toEqual([400, 'old']);
  });

  test.each([[{}], [{ 'Content-Length': 100 }]])(
    'with %j that is cut leaves the old file, and nothing else',
    async (headers) => {
      write(agent.workdir, 'file', 'old');
      for (const path of ['file', 'new/dir/file']) {
        (await begunPut(path, headers)).destroy();
        await expect.poll(() => readdirSync(agent.workdir)).toEqual(['file']);
      }
      expect(readFileSync(at('file'), 'utf8')).toBe('old');
    },
  );

  test.each(['If-Match', 'If-None-Match'])('with %s lets only one of many at once through', async (name) => {
    const value = name === 'If-Match' ? (await call('PUT', 'file', { body: 'old' })).headers.etag : '*';
    const puts = [];
    while (puts.length < 8) puts.push(await begunPut('file', { [name]: value }));
    const statuses = await Promise.all(puts.map((put) => put.end().status));
    expect(statuses.filter((status) => status === 412)).toHaveLength(7);
  });

  test('with a part missing writes nothing', async () => {
    await call('PUT', `file?op=append&${UPLOAD}&offset=0`, { body: 'abc' });
    const { status } = await call('PUT', `file?${UPLOAD}&offset=6`);
    await call('PUT', `file?op=cancel&${UPLOAD}`);
    expect([status, readdirSync(agent.workdir)]).toEqual([409, []]);
  });

  test('is a 429 while 64 others are open', async () => {
    const ids = Array.from({ length: 64 }, (_, index) => `${UPLOAD}${index}`);
    for (const id of ids) await call('PUT', `file?op=append&${id}&offset=0`);
    const { status } = await call('PUT', 'file');
    for (const id of ids) await call('PUT', `file?op=cancel&${id}`);
    expect(status).toBe(429);
  });

  test("outlives an agent's first sync, which clears temporary files", async () => {
    const fresh = await agentForTest();
    const put = await begunPut('file', {}, fresh);
    await fresh.get('/sync');
    expect(await put.end().status).toBe(201);
  });

  test('of an agent that is killed is cleared by the next', async () => {
    const first = await startAgent(['true']);
    await begunPut('dir/file', {}, first);
    await first.stop('SIGKILL');
    expect(readdirSync((await agentForTest('true', { folder: first.folder })).workdir)).toEqual([]);
  });

  test("is the workload's own change, which a sync does not overwrite", async () => {
    await postBatch(agent, { file: 'synced' });
    await call('PUT', 'file', { body: 'put' });
    expect((await postBatch(agent, { file: 'again' })).json.refused).toMatchObject([{ path: 'file' }]);
  });

  test('ends the source revision', async () => {
    await agent.post('/sync', { files: [{ path: 'file', content: '' }], sourceRevision: 1 });
    await call('PUT', 'file', { body: 'put' });
    expect(await agent.status()).not.toHaveProperty('sourceRevision');
  });
});

test('a directory keeps its setgid bit when its mode is set', async () => {
  mkdirSync(at('dir'));
  chmodSync(at('dir'), 0o2770);
  await call('PUT', 'dir?op=attributes&mode=755');
  expect(modeOf('dir')).toBe(0o2755);
});

test('the working directory itself is not removed', async () => {
  write(agent.workdir, 'file', '');
  const { status } = await call('DELETE', '?recursive=true');
  expect([status, readdirSync(agent.workdir)]).toEqual([409, ['file']]);
});
