import { randomBytes } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Client } from '../../dist/index.js';
import { filesTemplate } from '../support/agent/sync.js';
import {
  aggregate,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { binding } from '../support/cluster/rbac.js';
import { write } from '../support/processes.js';

let cluster;
let world;
let app;
let byProxy;

beforeAll(async () => {
  cluster = await startSluiceCluster(['user', 'viewer']);
  world = await startClusterWorld(cluster, { aggregation: true });
  const release = await aggregate(world);
  await cluster.apply([
    filesTemplate(),
    binding('user', `${release}-user`),
    binding('viewer', `${release}-viewer`),
  ]);
  app = await world.addAgent(['true'], { template: 'with-files' });
  write(app.workload.workdir, 'secret', 'SECRET');
  byProxy = await world.addGateway({ aggregation: false, kubernetes: { transport: 'apiserver' } });
});
afterAll(() => stopAll(world, cluster));

describe.each([
  ['the aggregated API', (token) => ({ kubeconfig: cluster.kubeconfig({ token }), route: 'apiserver' })],
  ['services/proxy', (token) => ({ server: byProxy.url, token })],
])('through %s', (_name, optionsFor) => {
  const as = (user) => new Client(optionsFor(world.tokens[user]));
  const filesAs = (user) => as(user).files({ name: app.name });

  test('sluice-user writes a file of several parts, and reads it back', async () => {
    const content = randomBytes(5 * 2 ** 20);
    await filesAs('user').write('large', content);
    expect((await buffer((await filesAs('user').read('large')).body)).equals(content)).toBe(true);
  });

  test('an odd name is kept, in the path and in the query', async () => {
    const name = 'a%2F b+?#;\n\\é';
    await filesAs('user').write(`odd/${name}`, '');
    await filesAs('user').rename(`odd/${name}`, `odd/${name}2`, { replace: true });
    expect(readdirSync(`${app.workload.workdir}/odd`)).toEqual([`${name}2`]);
  });

  test('a missing file is a plain 404', () =>
    expect(filesAs('user').stat('none')).rejects.toMatchObject({ status: 404, step: undefined }));

  test('sluice-viewer is told which right it lacks', () =>
    expect(filesAs('viewer').read('secret')).rejects.toThrow('user "viewer" cannot get instances/files'));

  test('sluice-viewer is not shown the hashes of synced files', () =>
    expect(as('viewer').call({ name: app.name }, 'sync')).rejects.toThrow('cannot create instances/sync'));

  test('sluice-viewer reads no file by any verb', async () => {
    const index = await as('viewer').describe({ name: app.name });
    const offers = [
      [undefined, index.verbs],
      ['main', index.components.main.verbs],
    ];
    const tails = ['', '/secret', '/files/secret', '/%2e%2e/files/secret', '/..%2ffiles/secret'];
    for (const [component, verbs] of offers)
      for (const path of Object.keys(verbs).flatMap((verb) => tails.map((tail) => verb + tail))) {
        const call = as('viewer').call({ name: app.name, component }, path, {
          headers: { 'Sluice-Files': 'read' },
        });
        expect(String(await call.then(buffer, (error) => error.answer?.body))).not.toContain('SECRET');
      }
  });
});
