import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { kubeconfigOf } from '../support/cluster/kubeconfig.js';
import { packagesLoaded } from '../support/coverage.js';
import { startDemo } from '../support/docs/guide.js';
import { startGateway } from '../support/gateway/gateway.js';
import { freePort, ROOT, run, runSluice, scratch, write } from '../support/processes.js';

let demo;
beforeAll(async () => {
  demo = await startDemo();
});
afterAll(() => demo?.stop());

async function packagesLoadedBy(args) {
  const folder = scratch();
  const result = await runSluice(args, { env: { ...process.env, ...demo.env, NODE_V8_COVERAGE: folder } });
  expect(result).toMatchObject({ code: 0 });
  return packagesLoaded(folder);
}

test.each(['--help', 'describe demo', 'logs demo', 'call demo proxy/', 'ssh-config'])(
  'sluice %s loads no package but its argument parser',
  async (command) => {
    expect(await packagesLoadedBy(command.split(' '))).toEqual(['commander']);
  },
);

describe('client-node', () => {
  /** Nothing listens there, and the gateway starts all the same. */
  async function settings() {
    const content = kubeconfigOf({ server: `https://127.0.0.1:${await freePort()}` }, { token: 'own' });
    return { kubernetes: { kubeconfig: write(scratch(), 'kubeconfig', content) } };
  }

  test('is not loaded by sluice serve, nor is any library of a single command', async () => {
    const folder = scratch();
    const gateway = await startGateway(await settings(), { env: { NODE_V8_COVERAGE: folder } });
    await gateway.stop();
    const loaded = packagesLoaded(folder);
    expect(loaded).toContain('undici');
    expect(
      loaded.filter((name) =>
        /^(@kubernetes|openid-client$|socks$|ssh2$|open$|selfsigned$|@modelcontextprotocol)/.test(name),
      ),
    ).toEqual([]);
  });

  test('is loaded by sluice check, without the libraries that send its requests', async () => {
    const folder = scratch();
    const config = write(scratch(), 'gateway.json', await settings());
    await runSluice(['check', '--config', config], { env: { NODE_V8_COVERAGE: folder } });
    expect(packagesLoaded(folder)).toContain('@kubernetes/client-node');
    expect(packagesLoaded(folder)).not.toContain('node-fetch');
  });
});

test('this Node knows every V8 flag that the gateway sets', async () => {
  const program = `(await import('./dist/support/heap.js')).tuneHeap()`;
  const result = await run(process.execPath, ['--input-type=module', '-e', program], { cwd: ROOT });
  expect(result).toEqual({ code: 0, stdout: '', stderr: '' });
});

test('sluice exec loads only its argument parser and a WebSocket', async () => {
  expect(await packagesLoadedBy(['exec', 'demo', '--', 'true'])).toEqual(['commander', 'ws']);
});

test("the bundle comes with its libraries' licences", () => {
  const read = (path) => readFileSync(join(ROOT, path), 'utf8');
  expect(read('dist/bundle/LICENSES.txt')).toContain(read('node_modules/undici/LICENSE'));
});
