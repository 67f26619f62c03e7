import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { Client } from '../../../dist/index.js';
import { shellTemplate } from '../../support/gateway/sessions.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { until, write } from '../../support/processes.js';

const MIB = 1024 * 1024;
const world = useFilesWorld();
beforeAll(() => world.apply([shellTemplate()]));

const peakBytes = (pid) =>
  Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]) * 1024;

test.runIf(process.platform === 'linux')(
  '64 detached commands that print without end add less than 80 MiB to the agent',
  async () => {
    const app = await world.addAgent(['true'], { template: 'shell' });
    const client = new Client({ server: world.gateway.url, token: world.tokens.owner });
    const before = peakBytes(app.workload.pid);
    const argv = ['sh', '-c', 'until [ -e go ]; do sleep 0.5; done; exec yes'];
    const ids = [];
    while (ids.length < 64) ids.push((await client.startCommand(app.ref, argv)).id);
    write(app.workload.workdir, 'go', '');
    for (const id of ids)
      await until(async () => (await client.readOutput(app.ref, id, { maxBytes: 0 })).next > 16 * MIB);
    expect(peakBytes(app.workload.pid) - before).toBeLessThan(80 * MIB);
  },
);
