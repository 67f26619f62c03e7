// What a release wrote and users have kept. test/cluster/idle-wake.test.js wakes the suspended object.
import { cpSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { startAgent } from '../support/agent/agent.js';
import { signIn, visit } from '../support/gateway/previews.js';
import { scratch } from '../support/processes.js';
import { install } from './installation.js';
import { fixture, fixturePath } from './releases.js';

const RELEASE = 'v1alpha1-2';

describe('a share link', () => {
  const link = fixture(RELEASE, 'stored/share-link.json');
  let installation;
  let gateway;
  beforeAll(async () => {
    installation = await install(RELEASE);
    gateway = await installation.serve('config/plain.yaml');
  });
  afterAll(() => installation.stop());

  test('leads to its path', async () => {
    expect((await signIn(gateway, link)).opened.headers.location).toBe(`${link.origin}/cart`);
  });

  test('signs its visitor in', async () => {
    const session = await signIn(gateway, link);
    expect((await session.send('/cart')).json.url).toBe('/cart');
  });

  test('gave a cookie that still opens the app', async () => {
    const answer = await visit(gateway, `${link.origin}/cart`, { headers: { Cookie: link.cookie } });
    expect(answer.json.url).toBe('/cart');
  });
});

describe("the agent's sync record", () => {
  async function startOnStoredDirectory() {
    const folder = scratch();
    cpSync(fixturePath(RELEASE, 'stored/workdir'), join(folder, 'work'), { recursive: true });
    const agent = await startAgent(['sleep', '60'], { folder });
    onTestFinished(() => agent.stop());
    return agent;
  }

  test('lists what was synced', async () => {
    const { files } = (await (await startOnStoredDirectory()).get('/sync')).json;
    expect(files.map(({ path }) => path).sort()).toEqual(['lib/old.txt', 'main.txt']);
  });

  test('lets a whole tree delete what was synced, with its directory, and nothing else', async () => {
    const agent = await startOnStoredDirectory();
    await agent.post('/sync', { sourceRevision: 1, files: [{ path: 'main.txt', content: 'main\n' }] });
    const names = readdirSync(agent.workdir).filter((name) => !name.startsWith('.sluice-'));
    expect(names.sort()).toEqual(['main.txt', 'own.txt']);
  });
});
