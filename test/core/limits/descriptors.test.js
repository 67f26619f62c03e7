import { readdirSync } from 'node:fs';
import { Agent } from 'node:http';
import { beforeAll, describe, expect, test } from 'vitest';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { send } from '../../support/net/http.js';
import { findProgram, run } from '../../support/processes.js';

const world = useFilesWorld();
const prlimit = findProgram('prlimit');

describe.runIf(prlimit)('out of file descriptors', () => {
  const seen = {};
  beforeAll(async () => {
    const app = await world.add();
    const { pid, url } = world.gateway;
    const options = { token: world.tokens.owner, agent: new Agent({ keepAlive: true, maxSockets: 1 }) };
    const exec = { ...options, method: 'POST', body: { action: 'poll', sessionID: 'a'.repeat(32) } };
    const allow = (count) => run(prlimit, [`--pid=${pid}`, `--nofile=${count}:`]);
    await send(url, app.at('/status'), options);
    const open = readdirSync(`/proc/${pid}/fd`).length;
    await allow(3);
    seen.request = await send(url, app.at('/api'), options);
    seen.exec = await send(url, app.at('/components/main/exec'), exec);
    await allow(open + 100);
    seen.afterwards = await world.send(app.at('/api'));
  });

  test.each(['request', 'exec'])('the %s gets a 503 that names the gateway’s limit', (name) => {
    expectRefusal(seen[name], 503, 'limit', /gateway's limit of file descriptors/);
  });

  test('service returns with them', () => expect(seen.afterwards.status).toBe(200));
});
