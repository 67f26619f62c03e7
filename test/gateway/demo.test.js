import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT, start } from '../support/processes.js';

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

  process.kill(-demo.pid, 'SIGINT');
  expect(await demo.exited).toBe(0);
  expect(() => process.kill(-demo.pid, 0)).toThrow('ESRCH');
});
