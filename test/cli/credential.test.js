// `sluice kubeconfig` for the direct route, and its plugin. test/cluster/direct-route.test.js runs it with kubectl.
import { readFileSync, renameSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { expectCommandError } from '../support/gateway/refusals.js';
import { startRoutes } from '../support/gateway/routes.js';
import { VIEW } from '../support/gateway/sessions.js';
import { revokeToken, tokenSettings } from '../support/gateway/tokens.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { CLI, run, scratch, write } from '../support/processes.js';

const world = useFilesWorld({ tokens: tokenSettings() });
let app;
let routes;

beforeAll(async () => {
  app = await world.add();
});
beforeEach(async () => {
  routes = await startRoutes(world);
});

async function printed(flags = [], env = {}) {
  return parse((await routes.sluice(['kubeconfig', ...flags], env)).stdout);
}
const serverIn = ({ clusters }) => clusters[0].cluster.server;
const routeIn = ({ stdout }) => /^Route: +(.*)/m.exec(stdout)?.[1];

/** As kubectl runs it, in some other directory. */
function runPlugin({ clusters, users }, server = clusters[0].cluster.server) {
  const { command, args, env } = users[0].user.exec;
  const variables = Object.fromEntries(env.map(({ name, value }) => [name, value]));
  const KUBERNETES_EXEC_INFO = JSON.stringify({ spec: { cluster: { server } } });
  const others = { HOME: routes.folder, SLUICE_SERVER: routes.api.url, SLUICE_TOKEN: 'not-for-the-plugin' };
  return run(command, args, { cwd: scratch(), env: { ...others, ...variables, KUBERNETES_EXEC_INFO } });
}
const statusFrom = async (config) => JSON.parse((await runPlugin(config)).stdout).status;

function saveAndUse(flags = []) {
  return routes.sluice(['kubeconfig', '--save', ...flags]).then((result) => {
    const saved = { ...parse(readFileSync(routes.kubeconfig, 'utf8')), 'current-context': 'sluice' };
    write(routes.folder, 'config', saved);
    return result;
  });
}

describe('the kubeconfig', () => {
  test('leads to the direct address, and says how to trust it', async () => {
    expect((await printed()).clusters[0].cluster).toEqual({
      server: routes.direct.url + VIEW,
      'certificate-authority-data': btoa(routes.direct.ca.cert),
      'tls-server-name': 'sluice.test',
    });
  });

  test('holds no token', async () => {
    expect(JSON.stringify(await printed())).not.toMatch(new RegExp(`${world.tokens.owner}|sluice_`));
  });

  test('runs sluice by its name if PATH has it', async () => {
    const PATH = scratch();
    symlinkSync(CLI, join(PATH, 'sluice'));
    expect((await printed([], { PATH })).users[0].user.exec).toMatchObject({
      command: 'sluice',
      args: ['credential'],
    });
  });

  test.each([
    ['--route apiserver', () => ['--route', 'apiserver']],
    ['--token', () => ['--token', world.tokens.owner]],
    ['no publicUrl', () => void Object.assign(routes, { address: {} })],
    [
      'a publicUrl of plain HTTP',
      () => void Object.assign(routes, { address: { server: world.gateway.url } }),
    ],
    ['an address that is closed', () => routes.direct.close()],
  ])('leads to the API server with %s', async (_name, arrange) => {
    expect(serverIn(await printed(arrange()))).toBe(routes.api.url + VIEW);
  });

  test('leads to an address that an earlier command found closed', async () => {
    routes.direct.close();
    await routes.sluice(['describe', app.name]);
    await routes.direct.open();
    expect(serverIn(await printed())).toBe(routes.direct.url + VIEW);
  });
});

describe('the plugin', () => {
  test('hands over the kept token, with an end before the token’s own', async () => {
    const { token, expirationTimestamp } = await statusFrom(await printed(['--kubeconfig', 'config']));
    expect(routes.made.map((made) => made.token)).toEqual([token]);
    expect(Date.parse(expirationTimestamp)).toBeLessThan(Date.parse(routes.made[0].expirationTimestamp));
  });

  test('keeps to the workspace', async () => {
    const config = await printed(['--workspace', 'default']);
    await revokeToken(world, routes.made[0].id);
    await runPlugin(config);
    expect([serverIn(config), routes.tokenRequests()[1].url]).toEqual(
      Array(2).fill(expect.stringContaining('/clusters/default/')),
    );
  });

  test('replaces a token that the gateway no longer takes', async () => {
    const config = await printed();
    await revokeToken(world, routes.made[0].id);
    expect((await statusFrom(config)).token).toBe(routes.made[1].token);
  });

  test('gives no token for another server', async () => {
    const result = await runPlugin(await printed(), routes.api.url);
    expectCommandError(result, /not for this context's server/);
    expect(result.stdout).toBe('');
  });

  test('says what to do if the original kubeconfig is gone', async () => {
    const config = await printed();
    renameSync(routes.kubeconfig, join(routes.folder, 'moved'));
    expectCommandError(await runPlugin(config), /signs you in cannot be used.*run `sluice kubeconfig` again/);
  });

  test('does not run itself if its context has replaced the original', async () => {
    const config = await printed(['--name', 'test']);
    write(routes.folder, 'config', config);
    expectCommandError(await runPlugin(config), /is itself for the direct route/);
  });
});

describe('with that context as the current one', () => {
  test('describe says that the route is direct', async () => {
    await saveAndUse();
    expect(routeIn(await routes.sluice(['describe', app.name]))).toBe(`direct (${routes.direct.url})`);
  });

  test('describe falls back to the API server, and says so', async () => {
    await saveAndUse();
    routes.direct.close();
    const result = await routes.sluice(['describe', app.name]);
    expect([routeIn(result), result.stderr]).toEqual([
      `apiserver (${routes.api.url})`,
      expect.stringMatching(/^warning: the direct route.*\n$/),
    ]);
  });

  test('a token can be made', async () => {
    await saveAndUse();
    expect(await routes.sluice(['token', app.name])).toMatchObject({ code: 0 });
  });

  test('saving again changes nothing', async () => {
    await saveAndUse();
    const before = readFileSync(routes.kubeconfig, 'utf8');
    await saveAndUse();
    expect(readFileSync(routes.kubeconfig, 'utf8')).toBe(before);
  });

  test.each([
    ['your own user', () => ['--route', 'apiserver']],
    ['a token', () => ['--token', world.tokens.owner]],
  ])('saving over one for the API server, with %s, keeps a way to sign in', async (_name, flags) => {
    await saveAndUse(flags());
    await saveAndUse();
    expect(routeIn(await routes.sluice(['describe', app.name]))).toMatch(/^direct/);
  });
});
