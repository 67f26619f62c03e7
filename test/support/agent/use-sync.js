import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, beforeEach } from 'vitest';
import { Client } from '../../../dist/index.js';
import { controlToken } from '../gateway/manifests.js';
import { useFilesWorld } from '../gateway/use-world.js';
import { scratch } from '../processes.js';
import { startAgent } from './agent.js';
import { syncTemplate } from './sync.js';

/** A gateway, and an instance `app` whose agent has no synced file at the start of each test. */
export function useSync() {
  const world = useFilesWorld();
  const template = 'with-manifest';
  const app = {};
  let client;
  beforeAll(async () => {
    client = new Client({ server: world.gateway.url, token: world.tokens.owner, workspace: 'default' });
    await world.apply([syncTemplate()]);
    Object.assign(app, await world.addAgent(['sleep', '600'], { template }));
  });

  // Each test has a tree of its own, which would look like a wrong directory.
  beforeEach(() => empty(app));

  const remote = (path, agent = app.workload) => join(agent.workdir, path);
  const textOf = (path, agent) =>
    existsSync(remote(path, agent)) && readFileSync(remote(path, agent), 'utf8');
  const sync = async (folder, options, { name } = app) => (await client.sync({ name }, folder, options))[0];
  const empty = ({ name }) => client.sync({ name }, scratch(), { force: true });
  const agentFor = async (name, options) =>
    world.own(await startAgent(['true'], { token: controlToken(name), ...options }));

  async function warningsOf(folder, target) {
    const warnings = [];
    await sync(folder, { onWarning: (message) => warnings.push(message) }, target);
    return warnings;
  }

  return { world, template, app, client: () => client, remote, textOf, sync, empty, agentFor, warningsOf };
}
