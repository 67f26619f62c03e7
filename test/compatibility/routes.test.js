import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { openWebSocket } from '../support/net/http.js';
import { write } from '../support/processes.js';
import { startApiServer } from './api-server.js';
import { ask, install, tokenOf } from './installation.js';
import { atLeast, fixture, RELEASES } from './releases.js';

describe.each(RELEASES)('%s', (release) => {
  const routes = fixture(release, 'routes.yaml');
  let installation;
  let apiServer;
  let gateway;
  let frontDoor;
  beforeAll(async () => {
    installation = await install(release);
    gateway = await installation.serve('config/plain.yaml');
    apiServer = await startApiServer(installation);
    frontDoor = await installation.serve('config/kcp.yaml');
  });
  afterAll(async () => {
    await installation.stop();
    apiServer.stop();
  });

  const askAgent = (url, request) =>
    ask(url, { user: null, headers: installation.agent.headers, ...request });
  const ports = {
    gateway: (request) => ask(gateway.url, request),
    frontDoor: (request) => ask(frontDoor.url, request),
    admin: (request) => ask(gateway.adminUrl, request),
    agent: (request) => askAgent(installation.agent.url, request),
    agentExec: (request) => askAgent(installation.agent.execUrl, request),
  };

  describe.each(Object.entries(ports))('%s', (port, send) => {
    test.each(Object.entries(routes[port]))('answers %s', async (_name, { before, request, answer }) => {
      if (before) await send(before);
      const { status, headers, text, json } = await send(request);
      expect({ status, headers, text, json }).toEqual(atLeast(answer));
    });
  });

  test.each(Object.entries(routes.webSockets))('carries %s', async (_name, { request, answer }) => {
    const { path, protocols, user = 'owner', send } = request;
    const socket = await openWebSocket(gateway.url, path, { protocols, token: user && tokenOf(user) });
    socket.send(Buffer.from(send));
    await expect
      .poll(() => ({ protocol: socket.protocol, received: socket.messages.join('') }))
      .toEqual(atLeast(answer));
    socket.close();
  });

  test.each(Object.entries(fixture(release, 'examples.yaml')))(
    'serves the example %s',
    async (name, { request, answer }) => {
      const { folder } = installation;
      const example = `examples/${name}`;
      const settings = parse(readFileSync(join(folder, example, 'gateway.yaml'), 'utf8'), { merge: true });
      // The files stay as they are. What is added is free ports and, in place of a cluster, the manifests.
      let added = 'listen: { port: 0 }\nadmin: { port: 0 }\n';
      if (settings.files) write(folder, `${example}/dev.token`, tokenOf('dev'));
      else {
        write(folder, `${example}/manifests/all.yaml`, readFileSync(join(folder, example, 'manifests.yaml')));
        installation.addEndpoints(`${example}/manifests`);
        const rules = [{ resources: ['*'], verbs: ['get'] }];
        const users = [{ name: 'owner', tokenFile: '../../config/owner.token', rules }];
        added += `files: ${JSON.stringify({ directory: 'manifests', users })}\n`;
      }
      write(folder, `${example}/served.yaml`, readFileSync(join(folder, example, 'gateway.yaml')) + added);
      const served = await installation.serve(`${example}/served.yaml`);
      expect(await served.ask(request)).toEqual(atLeast(answer));
    },
  );
});
