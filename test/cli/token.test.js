import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { Client } from '../../dist/index.js';
import { previewSettings, previewTemplate } from '../support/gateway/previews.js';
import { expectCommandError } from '../support/gateway/refusals.js';
import { startRoutes } from '../support/gateway/routes.js';
import { makeToken, tokenSettings } from '../support/gateway/tokens.js';
import { useFilesWorld } from '../support/gateway/use-world.js';
import { CLI, run, runSluice, scratch, write } from '../support/processes.js';

const sites = {
  ...{ group: 'example.com', version: 'v1', resource: 'sites', namespaced: true },
  runtimeNamespace: '{namespace}',
  dataPlane: { endpoints: { status: { fromStatus: true } } },
};
const world = useFilesWorld(
  { tokens: tokenSettings(), previews: previewSettings(), kinds: [sites] },
  { owner: [{ resources: ['*'], verbs: ['*'] }] },
);
let app;
let routes;

beforeAll(async () => {
  const site = (name) => ({
    apiVersion: 'example.com/v1',
    kind: 'Site',
    metadata: { name, namespace: 'team-a' },
    status: { name },
  });
  await world.apply([previewTemplate(), site('blog'), site('wiki')]);
  app = await world.addAgent(['sh', '-c', 'echo hello; exec sleep 600']);
});
beforeEach(async () => {
  routes = await startRoutes(world);
});

const statusWith = async (token, rest = '') => (await world.send(app.at(rest), { token })).status;

/** Runs `sluice` in a shell that has nothing but what `-o env` printed for `args`. */
async function withEnv(...args) {
  const { stdout } = await routes.sluice(['token', ...args, '-o', 'env']);
  return (...command) =>
    run('/bin/sh', ['-c', `${stdout}exec "$@"`, 'sh', process.execPath, CLI, ...command], { env: {} });
}

describe('sluice token', () => {
  test('prints the token alone, and its id on stderr', async () => {
    const result = await routes.sluice(['token', app.name]);
    const [{ token, id }] = routes.made;
    expect(result).toEqual({
      code: 0,
      stdout: `${token}\n`,
      stderr: expect.stringContaining(`--revoke ${id}\n`),
    });
  });

  test('-o json prints the status', async () => {
    const { stdout } = await routes.sluice(['token', app.name, '-o', 'json']);
    expect(JSON.parse(stdout)).toEqual({ ...routes.made[0], ...routes.address });
  });

  test('--verbs leaves out the other verbs', async () => {
    const token = (await routes.sluice(['token', app.name, '--verbs', 'status,log'])).stdout.trim();
    expect([await statusWith(token, '/status'), await statusWith(token, '/api')]).toEqual([200, 403]);
  });

  test('--duration sets its end', async () => {
    await routes.sluice(['token', app.name, '--duration', '50m']);
    expect(Math.round((Date.parse(routes.made[0].expirationTimestamp) - Date.now()) / 600_000)).toBe(5);
  });

  test('--revoke ends it', async () => {
    const { token, id } = await makeToken(world, { name: app.name });
    expect(await routes.sluice(['token', '--revoke', id])).toMatchObject({ code: 0, stderr: '' });
    expect(await statusWith(token)).toBe(401);
  });

  test.each([
    [[], /either the NAME/],
    [['shop', '--revoke', 'id'], /either the NAME/],
    [['shop', '--verbs', ''], /name of a verb/],
    [['--revoke', '../x'], /not the id/],
    [['--revoke', 'sluice_secret'], /^error: that is a token/],
  ])('%j is refused with no call', async (args, cause) => {
    expectCommandError(await routes.sluice(['token', ...args]), cause);
    expect(routes.api.requests).toEqual([]);
  });

  test('says so if the gateway has no tokens', async () => {
    routes = await startRoutes(world, { gateway: await world.addGateway({ tokens: undefined }) });
    expectCommandError(await routes.sluice(['token', app.name]), /only if it has tokens\.keyFiles/);
  });
});

test.each([
  ['token', []],
  ['open', ['--print']],
])('sluice %s uses the original context', async (command, flags) => {
  expect(await routes.sluice([command, app.name, ...flags])).toMatchObject({ code: 0 });
  expect([routes.api.requests.length, routes.direct.requests]).toEqual([1, []]);
});

test('on the direct route, a failed search asks the API server alone whether it has Instances', async () => {
  expectCommandError(await routes.sluice(['describe', 'absent']), /no object named "absent"/);
  expect(routes.relayed().map(({ url }) => url)).toEqual(['/apis/infrastructure.faros.sh/v1alpha1']);
});

describe('with nothing but -o env', () => {
  test('logs works with the verb log', async () => {
    const sluice = await withEnv(app.name, '--verbs', 'log');
    expect(await sluice('logs', app.name)).toEqual({ code: 0, stdout: 'hello\n', stderr: '' });
  });

  test('exec works with the verb exec', async () => {
    const sluice = await withEnv(app.name, '--verbs', 'exec');
    expect(await sluice('exec', app.name, '--', 'echo', 'hi')).toEqual({
      code: 0,
      stdout: 'hi\n',
      stderr: '',
    });
  });

  test('exec names the verb process if the agent needs what that reports', async () => {
    const { name, workload } = await world.add();
    workload.handle = (_, response) => response.writeHead(400).end('source revision is required\n');
    const sluice = await withEnv(name, '--verbs', 'exec');
    expectCommandError(await sluice('exec', name, '--', 'true'), /must be for "process" too/);
  });

  test('sync works with the verb sync', async () => {
    const folder = scratch();
    write(folder, 'a.txt', 'a');
    const sluice = await withEnv(app.name, '--verbs', 'sync');
    expect(await sluice('sync', folder, app.name)).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('1 changed'),
    });
  });

  test('an object of another kind is found by its name, in its namespace', async () => {
    const sluice = await withEnv('blog', '-n', 'team-a');
    expect(await sluice('call', 'blog', 'status')).toEqual({
      code: 0,
      stdout: expect.stringContaining('blog'),
      stderr: '',
    });
  });

  test.each([
    ['an instance', () => [app.name], () => app.name],
    ['a site', () => ['sites/blog', '-n', 'team-a'], () => 'sites/blog'],
  ])('list shows %s alone', async (_name, args, shown) => {
    const { stdout, stderr } = await (await withEnv(...args()))('list');
    expect([stdout.match(/^\S+/gm), stderr]).toEqual([['NAME', shown()], '']);
  });

  test('the workspace is the maker’s', async () => {
    await (await withEnv(app.name, '--workspace', 'default'))('describe', app.name);
    expect(routes.direct.requests.at(-1).url).toContain('/clusters/default/');
  });

  test('what the gateway said stays text', async () => {
    routes.address.tlsServerName = `a'; echo "$(echo run)`;
    const { stdout } = await routes.sluice(['token', app.name, '-o', 'env']);
    const shown = await run('/bin/sh', ['-c', `${stdout}printf %s "$SLUICE_TLS_SERVER_NAME"`]);
    expect(shown.stdout).toBe(routes.address.tlsServerName);
  });

  test('the CA is not trusted for another server', async () => {
    const env = { SLUICE_SERVER: routes.direct.url, SLUICE_CA_DATA: btoa(routes.api.ca.cert) };
    const args = ['describe', app.name, '--server', routes.api.url, '--token', world.tokens.owner];
    expectCommandError(await runSluice(args, { env }), /certificate/);
  });
});

describe('with no publicUrl', () => {
  test('-o env says that there is no address', async () => {
    routes.address = {};
    expectCommandError(await routes.sluice(['token', app.name, '-o', 'env']), /no publicUrl/);
  });

  test('-o env takes the maker’s address if that is the gateway’s', async () => {
    const { stdout } = await world.sluice('token', app.name, '-o', 'env');
    expect(stdout).toContain(`export SLUICE_SERVER=${world.gateway.url}\n`);
  });
});

describe('-o kubeconfig', () => {
  test.each([
    ['https', () => routes.address],
    ['http on loopback', () => ({ server: world.gateway.url })],
  ])('serves the sluice command, over %s', async (_name, address) => {
    routes.address = address();
    const { stdout } = await routes.sluice(['token', 'blog', '-n', 'team-a', '-o', 'kubeconfig']);
    routes.api.close();
    const env = { KUBECONFIG: write(scratch(), 'config', stdout) };
    expect(await runSluice(['call', 'blog', 'status'], { env })).toMatchObject({ code: 0, stderr: '' });
  });

  test('holds nothing of the maker’s credential', async () => {
    const { stdout } = await routes.sluice(['token', app.name, '-o', 'kubeconfig']);
    expect(parse(stdout).users.map(({ user }) => user)).toEqual([{ token: routes.made[0].token }]);
  });
});

describe('a Sluice token does not reach an API server', () => {
  const withUser = (token) => {
    routes.config.users[0].user = { token };
    return write(routes.folder, 'config', routes.config);
  };
  const caFile = () => write(routes.folder, 'ca', routes.api.ca.cert);
  test.each([
    ['by --token', (token) => [['logs', app.name, '--token', token]]],
    ['by SLUICE_TOKEN', (token) => [['list'], { SLUICE_TOKEN: token }]],
    ['by a kubeconfig’s user', (token) => [['logs', app.name, '--kubeconfig', withUser(token)]]],
    [
      'by --server',
      (token) => [
        ['list', '--server', routes.api.url, '--certificate-authority', caFile(), '--token', token],
      ],
    ],
    ['by a printed kubeconfig', (token) => [['kubeconfig', 'all', '--token', token]]],
  ])('%s', async (_name, commandWith) => {
    const { token } = await makeToken(world, { name: app.name });
    expectCommandError(
      await routes.sluice(...commandWith(token)),
      /needs the gateway's own address.*SLUICE_SERVER/,
    );
    expect(routes.api.requests.map(({ headers }) => headers.authorization)).toEqual([undefined]);
  });
});

describe('Client', () => {
  test('makes a token that another Client can use, until it is revoked', async () => {
    const maker = new Client({ kubeconfig: routes.kubeconfig });
    const { id, server, token, certificateAuthorityData, tlsServerName } = await maker.createToken({
      name: app.name,
    });
    const user = new Client({ server, token, ca: atob(certificateAuthorityData), tlsServerName });
    expect(await user.describe({ name: app.name })).toMatchObject({ name: app.name });
    await maker.revokeToken(id);
    await expect(user.describe({ name: app.name })).rejects.toMatchObject({ status: 401 });
  });

  test.each([{}, { name: '' }, { name: 'shop', component: 'main' }])(
    'makes no token for %j, which would be wider',
    async (ref) => {
      await expect(new Client({ kubeconfig: routes.kubeconfig }).createToken(ref)).rejects.toThrow(
        /^a token /,
      );
    },
  );
});
