import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, statSync, watch } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { startAgent } from '../../support/agent/agent.js';
import { postBatch } from '../../support/agent/sync.js';
import { agentForTest } from '../../support/agent/use-agent.js';
import { write } from '../../support/processes.js';

const RECORD = '.sluice-synced.json';
const sync = (agent, sourceRevision, ...paths) =>
  agent.post('/sync', { files: paths.map((path) => ({ path, content: '' })), sourceRevision });
const treeOf = ({ workdir }) =>
  readdirSync(workdir, { recursive: true })
    .filter((path) => path !== RECORD)
    .sort();

test('a new agent deletes what an earlier one synced', async () => {
  const first = await agentForTest();
  write(first.workdir, 'built', '');
  await sync(first, 1, 'kept', 'old/file');
  await first.stop('SIGTERM');
  const second = await agentForTest('true', { folder: first.folder });
  await sync(second, 1, 'kept');
  expect(treeOf(second)).toEqual(['built', 'kept']);
});

test('an emptied directory is removed only if a sync made it', async () => {
  const agent = await agentForTest();
  mkdirSync(join(agent.workdir, 'theirs'));
  await sync(agent, 1, 'a/b/c', 'theirs/made/file', 'used/file');
  write(agent.workdir, 'used/built', '');
  await sync(agent, 2);
  expect(treeOf(agent)).toEqual(['theirs', 'used', 'used/built']);
});

test('a directory that one call deletes and makes again still counts as made by a sync', async () => {
  const agent = await agentForTest();
  await sync(agent, 1, 'lib/old');
  await agent.post('/sync', { deletePaths: ['lib'], files: [{ path: 'lib/new', content: '' }] });
  await sync(agent, 2);
  expect(treeOf(agent)).toEqual([]);
});

test('a record that names a path outside the workdir is set aside, with a note', async () => {
  const { folder, workdir } = await agentForTest();
  const outside = write(folder, 'outside', '');
  write(workdir, RECORD, { files: ['../outside'], directories: [] });
  const agent = await agentForTest('true', { folder });
  await sync(agent, 1);
  expect([existsSync(outside), await agent.logs()]).toEqual([true, expect.stringContaining('is unusable')]);
});

test('a sync cannot write the record', async () => {
  expect((await sync(await agentForTest(), 1, RECORD)).status).toBe(400);
});

const emptyFiles = (prefix, length) =>
  Object.fromEntries(Array.from({ length }, (_, index) => [`${prefix}${index}`, '']));
const listedBy = async (agent) => (await agent.get('/sync')).json.files.map(({ path }) => path).sort();

test('an agent that is killed in a batch leaves only files that are recorded', async () => {
  const first = await startAgent(['true']);
  const watcher = watch(first.workdir, (_event, name) => name === 'file0' && first.stop('SIGKILL'));
  await postBatch(first, emptyFiles('file', 1000)).catch(() => {});
  await first.exited;
  watcher.close();
  const second = await agentForTest('true', { folder: first.folder });
  expect(await listedBy(second)).toEqual(treeOf(second));
});

test('a new agent knows what the workload has changed, though the record ends in half a line', async () => {
  const first = await agentForTest();
  await postBatch(first, { changed: 'a', same: 'a' });
  await first.stop('SIGTERM');
  appendFileSync(join(first.workdir, RECORD), '{"path":"sa');
  write(first.workdir, 'changed', 'rows');
  write(first.workdir, 'made', 'rows');
  const second = await agentForTest('true', { folder: first.folder });
  const { refused } = (await postBatch(second, { changed: 'b', made: 'b', same: 'b' })).json;
  expect(refused.map(({ path }) => path)).toEqual(['changed', 'made']);
});

test.runIf(existsSync('/proc/self/io'))('a batch writes no more for there being many before it', async () => {
  const agent = await agentForTest();
  const bytesWritten = () => Number(/wchar: (\d+)/.exec(readFileSync(`/proc/${agent.pid}/io`, 'utf8'))[1]);
  async function costOf(prefix, length) {
    const before = bytesWritten();
    await postBatch(agent, emptyFiles(prefix, length));
    return bytesWritten() - before;
  }
  const early = await costOf('a', 20);
  await costOf('b', 1000);
  expect(await costOf('c', 20)).toBeLessThan(2 * early);
});

test('the record does not grow without end', async () => {
  const agent = await agentForTest();
  const adopt = Array(1000).fill({ path: 'a', sha256: '0'.repeat(64) });
  for (let round = 0; round < 5; round++) await postBatch(agent, {}, { adopt });
  expect(statSync(join(agent.workdir, RECORD)).size).toBeLessThan(250_000);
});
