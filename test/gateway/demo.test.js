import { join } from 'node:path';
import { expect, test } from 'vitest';
import { isRunning, ROOT, runSluice, start } from '../support/processes.js';

test('the demo serves what it prints, and Ctrl-C leaves nothing running', async () => {
  const demo = start(process.execPath, [join(ROOT, 'config/demo/start.js')], { detached: true });
  const [, url, token] = await demo.waitFor(/SLUICE_SERVER=(\S+) SLUICE_TOKEN=(\S+)[\s\S]*Ctrl-C/);
  const get = (verb, init) =>
    fetch(`${url}/dataplane/clusters/default/instances/demo/${verb}`, {
      headers: { Authorization: `Bearer ${token}` },
      ...init,
    });

  expect(await (await get('proxy/')).text()).toContain('<h1>');
  expect(await (await get('components/app/log')).text()).toContain('GET /');
  expect((await get('proxy/', { method: 'DELETE' })).status).toBe(405);

  const env = { ...process.env, SLUICE_SERVER: url, SLUICE_TOKEN: token };
  const agent = Number((await runSluice(['exec', 'demo', '--', 'sh', '-c', 'echo $PPID'], { env })).stdout);
  expect(isRunning(agent)).toBe(true);

  process.kill(-demo.pid, 'SIGINT');
  expect(await demo.exited).toBe(0);
  expect(() => process.kill(-demo.pid, 0)).toThrow('ESRCH');
  expect(isRunning(agent)).toBe(false);
});
