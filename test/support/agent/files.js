import { once } from 'node:events';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { join } from 'node:path';
import { beforeAll, beforeEach } from 'vitest';
import { Client } from '../../../dist/index.js';
import { GROUP, RULES } from '../gateway/manifests.js';
import { useFilesWorld } from '../gateway/use-world.js';
import { send } from '../net/http.js';
import { filesTemplate } from './sync.js';

const onFiles = (verb) => ({ apiGroups: [GROUP], resources: ['instances/files'], verbs: [verb] });

/** `reader` has only `get` on the instance. */
export const FILES_RULES = {
  ...RULES,
  owner: [...RULES.owner, onFiles('get')],
  fileReader: [...RULES.reader, onFiles('get')],
  fileWriter: [...RULES.reader, onFiles('create')],
};

const headersFor = (agent, method, more) => ({
  ...agent.headers,
  'Sluice-Files': ['GET', 'HEAD'].includes(method) ? 'read' : 'write',
  ...more,
});

/** Calls an agent's `/files/` as the gateway does. */
export function callFiles(agent, method, path, { headers, body } = {}) {
  return send(agent.url, `/files/${path}`, { method, body, headers: headersFor(agent, method, headers) });
}

/** A PUT whose body the test writes. `status` is that of its answer, or the code of its error. */
export function startPut(agent, path, headers) {
  const put = request(`${agent.url}/files/${path}`, {
    method: 'PUT',
    headers: headersFor(agent, 'PUT', headers),
  });
  const status = new Promise((resolve) =>
    put
      .on('response', (answer) => resolve(answer.resume().statusCode))
      .on('error', ({ code }) => resolve(code)),
  );
  return Object.assign(put, { status });
}

export const temporaryIn = (directory) =>
  readdirSync(directory).filter((name) => /^\.sluice-(sync|cp)-/.test(name));

export function clear(directory) {
  for (const name of readdirSync(directory, 'buffer'))
    rmSync(Buffer.concat([Buffer.from(`${directory}/`), name]), { recursive: true });
}

/** A gateway, and an instance `app` whose agent's working directory is empty at the start of each test. */
export function useFiles(settings) {
  const world = useFilesWorld(settings, FILES_RULES);
  const app = {};
  const client = (token = world.tokens.owner) => new Client({ server: world.gateway.url, token });
  beforeAll(async () => {
    await world.apply([filesTemplate()]);
    Object.assign(app, await world.addAgent(['sleep', '600'], { template: 'with-files' }));
  });
  beforeEach(() => clear(app.workload.workdir));
  const remote = (path = '') => join(app.workload.workdir, path);
  return {
    world,
    app,
    client,
    remote,
    textOf: (path) => readFileSync(remote(path), 'utf8'),
    files: ({ name } = app) => client().files({ name }),
    /** An instance whose agent is `handler`. */
    async addStandIn(handler) {
      const server = createServer(handler).listen(0, world.host);
      await once(server, 'listening');
      const stop = () => server.close().closeAllConnections();
      const backend = world.own({ host: world.host, port: server.address().port, stop });
      return world.add({ template: 'with-files', backends: [backend] });
    },
  };
}
