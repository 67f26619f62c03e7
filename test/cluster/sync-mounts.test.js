// Each agent runs in a mount namespace of its own.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { Client } from '../../dist/index.js';
import { callFiles } from '../support/agent/files.js';
import { syncTemplate, tree } from '../support/agent/sync.js';
import { controlToken } from '../support/gateway/manifests.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { send } from '../support/net/http.js';
import { CLI, scratch, start, write } from '../support/processes.js';

const world = useFilesWorld();
let client;
beforeAll(async () => {
  await world.apply([syncTemplate()]);
  client = new Client({ server: world.gateway.url, token: world.tokens.owner, workspace: 'default' });
});

/** `setUp` is a script, which runs in a folder that holds `files`. The agent's directory is `work` there. */
async function startPod(files, setUp, { launcher = '', workdir = 'work' } = {}) {
  const name = world.uniqueName();
  const folder = tree({ token: controlToken(name), ...files });
  mkdirSync(join(folder, 'work'), { recursive: true });
  const flags = ['--workdir', workdir, '--token-file', 'token', '--port', '0', '--exec-port', '0'];
  const argv = [process.execPath, CLI, 'agent', '--host', '127.0.0.1', ...flags, '--', 'true'];
  const script = `${setUp}\nexec ${launcher} "$@"`;
  const agent = world.own(start('unshare', ['--mount', 'sh', '-ec', script, 'sh', ...argv], { cwd: folder }));
  const { url, execUrl } = JSON.parse((await agent.waitFor(/^.*"listening"}$/m))[0]);
  const [port, execPort] = [url, execUrl].map((each) => Number(new URL(each).port));
  await world.add({ name, backends: [{ host: '127.0.0.1', port, execPort }], template: 'with-manifest' });
  const headers = { 'X-Sandbox-Control-Token': controlToken(name) };
  const at = (path) => `/proc/${agent.pid}/root${folder}/work/${path}`;
  return {
    at,
    textOf: (path) => existsSync(at(path)) && readFileSync(at(path), 'utf8'),
    sync: (directory, options) => client.sync({ name }, directory, options),
    files: (...call) => callFiles({ url, headers }, ...call),
    call: async (body) => (await send(url, '/sync', { method: 'POST', headers, body })).json,
  };
}

const MOUNTED = {
  'work/a disk/.keep': '',
  'work/bound/.keep': '',
  'work/conf/app.ini': '',
  'claim/.keep': '',
  single: 'longer than the next',
};
const MOUNTS =
  'mount -t tmpfs none "work/a disk"; mount --bind claim work/bound; mount --bind single work/conf/app.ini';
const READ_ONLY = 'mount --bind work work; mount -o remount,bind,ro work';

describe.each(['a disk/deep/file', 'bound/file', 'conf/app.ini'])('%s, on a mount,', (path) => {
  let pod;
  beforeAll(async () => {
    pod = await startPod(MOUNTED, MOUNTS);
    await pod.sync(tree({ 'conf/app.ini': MOUNTED.single }));
  });

  test.each([5, 3 << 20])('is synced with %i bytes', async (size) => {
    await pod.sync(tree({ 'conf/app.ini': MOUNTED.single, [path]: 'x'.repeat(size) }));
    expect(pod.textOf(path) === 'x'.repeat(size)).toBe(true);
  });

  test('is written by the JSON call', async () => {
    await pod.call({ files: [{ path, content: 'called' }] });
    expect(pod.textOf(path)).toBe('called');
  });
});

describe('a deletion', () => {
  let pod;
  beforeAll(async () => {
    pod = await startPod(MOUNTED, MOUNTS);
  });

  test('reaches into a volume', async () => {
    const folder = tree({ 'bound/gone/file': '', stays: '' });
    await pod.sync(folder);
    rmSync(join(folder, 'bound'), { recursive: true });
    await pod.sync(folder);
    expect(existsSync(pod.at('bound/gone'))).toBe(false);
  });

  test.each(['bound', 'conf'])('of the mount in %s is refused before anything changes', async (path) => {
    const answer = await pod.call({ files: [{ path: 'new', content: '' }], deletePaths: [path] });
    expect([answer.message, pod.textOf('new')]).toEqual([expect.stringContaining('is a mount point'), false]);
  });
});

test("a new Pod knows what the last one's app changed on a volume", async () => {
  const claim = scratch();
  const startWithClaim = () => startPod({ 'work/data/.keep': '' }, `mount --bind ${claim} work/data`);
  const folder = tree({ 'data/app.db': 'seed' });
  await (await startWithClaim()).sync(folder);
  write(claim, 'app.db', 'rows');
  const next = await startWithClaim();
  await next.sync(folder);
  expect(next.textOf('data/app.db')).toBe('rows');
});

describe.each([
  ['a file that is mounted singly', 'mount --bind claim/app/data.db work/data.db', 'data.db', {}],
  ['a volume below the working directory', 'mount --bind claim/app work/data', 'data/data.db', {}],
  ['a volume at the working directory', 'mount --bind claim/app work', 'data.db', {}],
  [
    "a Pod's volume above the working directory",
    'mount --bind claim work; export KUBERNETES_SERVICE_HOST=127.0.0.1',
    'app/data.db',
    { workdir: 'work/app' },
  ],
])('data from before the agent, in %s,', (_, mount, path, options) => {
  const files = { 'claim/app/data.db': 'rows', 'work/data.db': '', 'work/data/.keep': '' };
  const seed = () => tree({ [path.replace('app/', '')]: 'seed' });

  test('is named, and left', async () => {
    const pod = await startPod(files, mount, options);
    await expect(pod.sync(seed())).rejects.toThrow(/data.db was changed in the workload/);
    expect(pod.textOf(path)).toBe('rows');
  });

  test('is overwritten with force', async () => {
    const pod = await startPod(files, mount, options);
    await pod.sync(seed(), { force: true });
    expect(pod.textOf(path)).toBe('seed');
  });
});

describe('on overlayfs, a folder of the image', () => {
  const image = { 'image/lib/deep/a': '', 'image/file': '' };
  const OVERLAY = `mkdir top; mount -t tmpfs none top; mkdir top/upper top/work
    mount -t overlay none -o lowerdir=image,upperdir=top/upper,workdir=top/work,redirect_dir=nofollow work`;

  test('is deleted', async () => {
    const pod = await startPod(image, OVERLAY);
    expect((await pod.call({ deletePaths: ['lib'] })).deleted).toEqual(['lib']);
    expect(existsSync(pod.at('lib'))).toBe(false);
  });

  test('gives way to a file', async () => {
    const pod = await startPod(image, OVERLAY);
    await pod.call({ deletePaths: ['lib/deep/a'], files: [{ path: 'lib', content: 'file' }] });
    expect(pod.textOf('lib')).toBe('file');
  });

  test('that cannot be deleted whole leaves the tree as it was', async () => {
    const launcher = 'setpriv --bounding-set=-all --inh-caps=-all';
    const pod = await startPod(image, `${OVERLAY}; chmod 555 work/lib/deep`, { launcher });
    const { message } = await pod.call({ deletePaths: ['file', 'lib'] });
    expect(message).toContain('"lib/deep" is where the agent cannot write');
    expect(readdirSync(pod.at('')).sort()).toEqual(['file', 'lib']);
  });
});

describe('a read-only working directory', () => {
  test('is named, with the fix', async () => {
    const pod = await startPod({}, READ_ONLY);
    await expect(pod.sync(tree({ a: '' }))).rejects.toThrow(
      /work is on a read-only file system; mount a writable/,
    );
  });

  test('does not keep files from the mounts below it', async () => {
    const pod = await startPod(MOUNTED, `${READ_ONLY}; ${MOUNTS}`);
    await pod.sync(tree({ 'conf/app.ini': MOUNTED.single }));
    const folder = tree({ a: '', 'bound/b': 'b', 'conf/app.ini': 'c' });
    await expect(pod.sync(folder)).rejects.toThrow(/a is on a read-only file system/);
    expect(['bound/b', 'conf/app.ini'].map(pod.textOf)).toEqual(['b', 'c']);
  });
});

describe('in the working directory /,', () => {
  let pod;
  beforeAll(async () => {
    pod = await startPod({}, '', { workdir: '/' });
  });
  /** From `/`, into a folder of the test's own. */
  const harmless = () => join(scratch(), 'file').slice(1);

  test('a sync names the fix', async () => {
    await expect(pod.sync(tree({ [harmless()]: '' }))).rejects.toThrow(/set the container's workingDir/);
  });

  test('the JSON call writes nothing', async () => {
    const path = harmless();
    expect([(await pod.call({ files: [{ path, content: '' }] })).code, existsSync(`/${path}`)]).toEqual([
      409,
      false,
    ]);
  });

  test('the JSON call still restarts', async () => {
    expect((await pod.call({ restart: 'always' })).restarted).toBe(true);
  });
});

describe('/files', () => {
  test('writes to a volume below the working directory', async () => {
    const pod = await startPod(MOUNTED, MOUNTS);
    await pod.files('PUT', 'a%20disk/new/file', { body: 'x' });
    expect(pod.textOf('a disk/new/file')).toBe('x');
  });

  test('refuses a file that is mounted by itself, which it could not write whole', async () => {
    const pod = await startPod(MOUNTED, MOUNTS);
    expect((await pod.files('PUT', 'conf/app.ini', { body: 'x' })).text).toContain('is mounted by itself');
  });

  test('removes nothing of a tree that has a mount', async () => {
    const pod = await startPod({ ...MOUNTED, 'work/conf/other': 'kept' }, MOUNTS);
    const { status } = await pod.files('DELETE', 'conf?recursive=true');
    expect([status, pod.textOf('conf/other')]).toEqual([409, 'kept']);
  });

  test('leaves the old file and nothing else on a disk that is full', async () => {
    const pod = await startPod({}, 'mount -t tmpfs -o size=64k none work; printf old > work/file');
    const { text } = await pod.files('PUT', 'file', { body: Buffer.alloc(2 ** 20) });
    expect(text).toContain('the disk is full');
    expect([readdirSync(pod.at('')), pod.textOf('file')]).toEqual([['file'], 'old']);
  });
});
