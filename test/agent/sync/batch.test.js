import { createHash } from 'node:crypto';
import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { encodeBatch } from '../../../dist/client/sync/batches.js';
import { decodeBatch } from '../../../dist/protocol/sync.js';
import { BATCH_TYPE } from '../../../dist/protocol/sync-format.js';
import { postBatch } from '../../support/agent/sync.js';
import { useAgent } from '../../support/agent/use-agent.js';
import { send } from '../../support/net/http.js';
import { scratch, write } from '../../support/processes.js';

const agent = useAgent();
const at = (path) => join(agent.workdir, path);
const post = (body) =>
  send(agent.url, '/sync', {
    method: 'POST',
    headers: { ...agent.headers, 'Content-Type': BATCH_TYPE },
    body,
  });
const put = (path, text, more) =>
  post(
    encodeBatch(
      { version: 2, files: [{ path, size: text.length, executable: false, ...more }], deletePaths: [] },
      Buffer.from(text),
    ),
  );
const entryOf = async (path) => (await agent.get('/sync')).json.files.find((file) => file.path === path);

test('a file in parts appears only with its last part', async () => {
  await put('parts', 'ab', { part: { upload: 'a', offset: 0, last: false } });
  expect(existsSync(at('parts'))).toBe(false);
  await put('parts', 'c', { part: { upload: 'a', offset: 2, last: true } });
  expect(readFileSync(at('parts'), 'utf8')).toBe('abc');
});

test('a part out of order is a 409', async () => {
  expect((await put('gap', 'c', { part: { upload: 'b', offset: 2, last: true } })).status).toBe(409);
});

test('keeps 8 unfinished uploads', async () => {
  for (const upload of '0123456789') await put('never', 'x', { part: { upload, offset: 0, last: false } });
  expect(readdirSync(agent.workdir).filter((name) => name.startsWith('.sluice-sync-'))).toHaveLength(8);
});

test('the manifest shows what the workload has changed, without the stamp', async () => {
  await put('edited', 'old', { stamp: 'mine' });
  write(agent.workdir, 'edited', 'newer');
  const sha256 = createHash('sha256').update('newer').digest('hex');
  const { stamp, ...entry } = await entryOf('edited');
  expect([stamp, entry]).toMatchObject([undefined, { path: 'edited', size: 5, sha256, executable: false }]);
});

test('does not delete a file that no sync wrote', async () => {
  write(agent.workdir, 'theirs', '');
  expect((await post(encodeBatch({ version: 2, files: [], deletePaths: ['theirs'] }))).status).toBe(200);
  expect(existsSync(at('theirs'))).toBe(true);
});

test('a replaced file keeps its mode but for the executable bit', async () => {
  chmodSync(write(agent.workdir, 'private', ''), 0o640);
  await put('private', 'x', { executable: true });
  expect(statSync(at('private')).mode & 0o777).toBe(0o750);
});

test('a private file stays so when a batch gives no mode', async () => {
  await put('key', 'a', { mode: 0o600 });
  await put('key', 'b');
  expect(statSync(at('key')).mode & 0o777).toBe(0o600);
});

test.each([
  ['a batch', 'by-batch', (path) => put(path, 'x')],
  ['the JSON call', 'by-call', (path) => agent.post('/sync', { files: [{ path, content: 'x' }] })],
])('%s replaces a directory that holds only directories', async (_name, path, writeFile) => {
  mkdirSync(at(`${path}/deep/er`), { recursive: true });
  await writeFile(path);
  expect(readFileSync(at(path), 'utf8')).toBe('x');
});

test('writes nothing through a symbolic link', async () => {
  const outside = scratch();
  symlinkSync(outside, at('link'));
  const { refused } = (await put('link/file', 'x')).json;
  expect(refused).toEqual([{ path: 'link/file', reason: 'goes through a symbolic link in the workload' }]);
  expect(readdirSync(outside)).toEqual([]);
});

test.each(['../out', '/absolute', '.sluice-synced.json', '.sluice-sync-1/draft'])(
  'refuses the path %s',
  async (path) => {
    expect((await put(path, 'x')).status).toBe(400);
  },
);

test.each([
  ['overwrite', { 'app.db': 'seed' }, []],
  ['delete', {}, ['app.db']],
])('does not %s what the workload has changed', async (_name, contents, deletePaths) => {
  await postBatch(agent, { 'app.db': 'seed' }, { force: true });
  write(agent.workdir, 'app.db', 'some rows');
  expect((await postBatch(agent, contents, { deletePaths })).json.refused).toMatchObject([
    { path: 'app.db' },
  ]);
  expect(readFileSync(at('app.db'), 'utf8')).toBe('some rows');
});

test('a batch with no version changes nothing, and its sender is told to upgrade', async () => {
  await postBatch(agent, { synced: '' });
  const header = { version: undefined, force: true, deletePaths: ['synced'] };
  expect((await postBatch(agent, { unversioned: '' }, header)).json).toMatchObject({
    code: 400,
    message: expect.stringContaining('version: must be 2; upgrade the sluice command'),
  });
  expect([existsSync(at('synced')), existsSync(at('unversioned'))]).toEqual([true, false]);
});

test('does not delete a file of the JSON call', async () => {
  await agent.post('/sync', { files: [{ path: 'called', content: '' }] });
  await postBatch(agent, {}, { deletePaths: ['called'] });
  expect(existsSync(at('called'))).toBe(true);
});

test('a batch that is cut or padded anywhere is a 400', () => {
  const property = fc.property(fc.array(fc.uint8Array()), fc.nat(), (contents, cut) => {
    const files = contents.map(({ length }, index) => ({
      path: `${index}`,
      size: length,
      executable: false,
    }));
    const body = encodeBatch({ version: 2, files, deletePaths: [] }, Buffer.concat(contents));
    expect(decodeBatch(body).files.map(({ content }) => new Uint8Array(content))).toEqual(contents);
    for (const bad of [body.subarray(0, cut % body.length), Buffer.concat([body, Buffer.of(0)])])
      expect(() => decodeBatch(bad)).toThrow(/not as long/);
  });
  fc.assert(property, { seed: 1 });
});
