import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { CHART_NAMESPACE } from '../support/cluster/chart.js';
import {
  aggregate,
  looseCrd,
  POD_IP,
  startClusterWorld,
  startSluiceCluster,
  stopAll,
} from '../support/cluster/cluster-world.js';
import { exampleKinds } from '../support/cluster/examples.js';
import { binding, grant } from '../support/cluster/rbac.js';
import { openShell, startDemo } from '../support/docs/guide.js';
import { GROUP, instance } from '../support/gateway/manifests.js';
import { send } from '../support/net/http.js';
import { findProgram, run, runSluice, scratch, start, write } from '../support/processes.js';

const KUBECTL = findProgram('kubectl');
const MEMBERS = 'templategroupinstances';
const view = (resource) => `/apis/subresources.sluice.dev/v1alpha1/podviews/${resource}/proxy`;
const home = scratch();
let cluster;
let world;
let release;
let app;

const labelled = (name, labels, status) => {
  const object = instance(name, 'none', { status });
  Object.assign(object.metadata, { labels, annotations: { note: 'private' } });
  return object;
};
const group = (name, deployedNamespaces) => ({
  apiVersion: 'tenantoperator.stakater.com/v1alpha1',
  kind: 'TemplateGroupInstance',
  metadata: { name },
  status: { deployedNamespaces },
});
const shop = (namespace, name, labels) => ({
  apiVersion: 'example.crossplane.io/v1',
  kind: 'App',
  metadata: { namespace, name, labels },
});
const reading = (verbs, more) => [{ apiGroups: [GROUP], resources: ['instances'], verbs, ...more }];
const DEPLOYED = { status: 'Deployed' };

beforeAll(async () => {
  cluster = await startSluiceCluster(['viewer', 'member', 'named', 'directly', 'aggregated']);
  await cluster.apply([
    looseCrd('tenantoperator.stakater.com', 'v1alpha1', 'TemplateGroupInstance', 'Cluster'),
    looseCrd('example.crossplane.io', 'v1', 'App', 'Namespaced'),
  ]);
  const kinds = exampleKinds('stakater', 'crossplane').map((kind) =>
    kind.resource === 'apps' ? { ...kind, selector: { served: 'yes' } } : kind,
  );
  world = await startClusterWorld(cluster, {
    aggregation: true,
    kinds,
    cacheSeconds: 0.2,
    recheckSeconds: 1,
  });
  release = await aggregate(world);
  app = await world.add();
  await world.apply([
    labelled('blue', { colour: 'blue' }),
    labelled('red', { colour: 'red' }, { phase: 'Pending', conditions: [] }),
    shop('team-a', 'served', { served: 'yes' }),
    shop('team-a', 'unserved'),
    shop('team-b', 'elsewhere', { served: 'yes' }),
    group('both', { 'team-a': DEPLOYED, 'team-b': { status: 'Failed' } }),
    group('only-b', { 'team-b': DEPLOYED }),
    binding('viewer', `${release}-viewer`),
    binding('member', `${release}-viewer`, { namespace: 'team-a' }),
    ...grant('named', reading(['list'], { resourceNames: ['blue'] })),
    ...['member', 'named', 'reader', 'directly', 'aggregated'].map((user) =>
      binding(user, `${release}-caller`),
    ),
  ]);
});
afterAll(() => stopAll(world, cluster));

describe.each(['directly', 'aggregated'])('kubectl, %s', (way) => {
  function flags(user, resource = 'instances') {
    const ca = atob(world.gateway.chart.find('Secret').data['ca.crt']);
    const direct = [
      `--certificate-authority=${write(home, 'ca.crt', ca)}`,
      `--tls-server-name=${release}.${CHART_NAMESPACE}.svc`,
    ];
    return [
      `--kubeconfig=${cluster.kubeconfig({ token: cluster.tokens[user] })}`,
      `--cache-dir=${home}`,
      `--server=${way === 'directly' ? world.gateway.url : cluster.url}${view(resource)}`,
      ...(way === 'directly' ? direct : []),
    ];
  }
  const as = (user, resource) => (line) => run(KUBECTL, [...flags(user, resource), ...line.split(' ')]);
  const following = (user, line, resource) =>
    world.own(start(KUBECTL, [...flags(user, resource), ...line.split(' ')]));
  const viewer = as('viewer');
  const fetchAs = (user, path) =>
    send(way === 'directly' ? world.gateway.url : cluster.url, path, {
      token: cluster.tokens[user],
      rejectUnauthorized: false,
    });

  test('get pods prints the table', async () => {
    const { stdout } = await viewer('get pods');
    expect(stdout).toMatch(/^NAME +READY +STATE +TEMPLATE +AGE\n/);
    expect(stdout).toMatch(/^blue +True +Ready +app +\d+s\n(.*\n)*red +Unknown +Pending +app /m);
  });

  test('a list in pages of one has each Pod that the selector picks', async () => {
    expect((await viewer('get pods -l colour --chunk-size=1 -o name')).stdout).toBe('pod/blue\npod/red\n');
  });

  test('a list shows nothing of real Pods, and no annotation or status of an object', async () => {
    const { stdout } = await viewer('get pods -A -o json');
    expect(JSON.parse(stdout).items).toContainEqual(
      expect.objectContaining({
        metadata: expect.objectContaining({ name: app.name, namespace: 'default' }),
      }),
    );
    for (const text of [POD_IP, `${app.name}-0`, app.namespace, 'private'])
      expect(stdout).not.toContain(text);
  });

  test('describe shows the labels, containers and condition', async () => {
    expect((await viewer('describe pod blue')).stdout).toMatch(
      /colour=blue[\s\S]*\n {2}main:[\s\S]*Ready +True/,
    );
  });

  test('a missing Pod is named, in any namespace', async () => {
    expect((await viewer('get pod absent -n other')).stderr).toContain('"absent" not found');
  });

  test('get -w prints a change, and wait returns at it', async () => {
    const name = `late-${way}`;
    await cluster.apply([labelled(name, {}, { phase: 'Pending', conditions: [] })]);
    const watch = following('viewer', 'get pods -w');
    const wait = following('viewer', `wait --for=condition=Ready pod/${name} -v=6`);
    await watch.waitFor(new RegExp(`${name} +Unknown`));
    await expect.poll(() => wait.stderr).toContain('watch=true');
    await cluster.apply([labelled(name, {})]);
    await watch.waitFor(new RegExp(`${name} +True`));
    expect(await wait.exited).toBe(0);
  });

  test('a watch from a version that is too old gets a 410', async () => {
    const { text } = await fetchAs('viewer', `${view('instances')}/api/v1/pods?watch=true&resourceVersion=1`);
    expect(JSON.parse(text)).toMatchObject({ type: 'ERROR', object: { code: 410, reason: 'Expired' } });
  });

  test('Forbidden names the missing right', async () => {
    expect((await as('reader')('get pods')).stderr).toContain(
      '(Forbidden): user "reader" cannot list instances in API group',
    );
  });

  test('a Role in one namespace opens no Instance', async () => {
    for (const line of ['get pods -n team-a', 'get pod blue -n team-a'])
      expect(await as('member')(line)).toMatchObject({
        stdout: '',
        stderr: expect.stringContaining('(Forbidden)'),
      });
  });

  test('resourceNames allow a list of that name and no other', async () => {
    expect((await as('named')('get pods -o name --field-selector=metadata.name=blue')).stdout).toBe(
      'pod/blue\n',
    );
    expect((await as('named')('get pods --field-selector=metadata.name!=blue')).stderr).toContain(
      '(Forbidden)',
    );
  });

  test('a namespaced kind shows what its selector picks in that namespace', async () => {
    expect((await as('member', 'apps')('get pods -n team-a -o name')).stdout).toBe('pod/served\n');
  });

  test('a member sees nothing of other members, even in a continue token', async () => {
    const { json } = await fetchAs('member', `${view(MEMBERS)}/api/v1/namespaces/team-a/pods?limit=1`);
    const { items, metadata } = json;
    expect(items).toMatchObject([{ metadata: { name: 'both', namespace: 'team-a' } }]);
    expect(metadata.continue).toBeUndefined();
    expect((await as('member', MEMBERS)('get pods -A')).stderr).toContain('(Forbidden)');
  });

  test('a member’s watch hears of its leaving, and not of other members', async () => {
    await cluster.apply([group(way, { 'team-a': DEPLOYED })]);
    const watch = following('member', 'get pods -n team-a -w --output-watch-events', MEMBERS);
    await watch.waitFor(new RegExp(`ADDED +${way}`));
    await cluster.apply([group(way, { 'team-a': DEPLOYED, 'team-b': DEPLOYED })]);
    await cluster.apply([group(way, { 'team-a': null })]);
    await watch.waitFor(new RegExp(`DELETED +${way}`));
    expect(watch.stdout).not.toContain('MODIFIED');
  });

  test('a watch ends when its right is revoked', async () => {
    const [role, bound] = grant(way, reading(['list', 'watch']));
    await cluster.apply([role, bound]);
    await expect.poll(async () => (await as(way)('get pods')).code).toBe(0);
    const watch = following(way, 'get pods -w -v=6');
    await expect.poll(() => watch.stderr).toMatch(/watch=true.*200 OK/);
    await cluster.remove(bound);
    await watch.exited;
    expect(watch.stdout).toContain('cannot watch instances');
  });

  test('a write is told what the view is', async () => {
    expect((await viewer('delete pod blue')).stderr).toContain('read-only view');
  });
});

test('the context that sluice kubeconfig saves serves kubectl and sluice list', async () => {
  const env = {
    PATH: process.env.PATH,
    HOME: home,
    KUBECONFIG: cluster.kubeconfig({ token: cluster.tokens.viewer }),
  };
  await runSluice(['kubeconfig', '--save'], { env });
  expect((await run(KUBECTL, ['--context=sluice', 'get', 'pods'], { env })).stdout).toMatch(/^blue +True/m);
  expect((await runSluice(['list', '--context=sluice'], { env })).stdout).toMatch(/^blue +True/m);
});

test('a list of more large objects than one answer holds arrives whole', async () => {
  const names = Array.from({ length: 9 }, (_, index) => `large-${index}`);
  const spec = { template: 'app', filler: 'x'.repeat(1_000_000) };
  await cluster.apply(names.map((name) => ({ ...labelled(name, { large: 'yes' }), spec })));
  const env = { HOME: home, KUBECONFIG: cluster.kubeconfig({ token: cluster.tokens.viewer }) };
  expect((await runSluice(['list'], { env })).stdout.match(/^large-\d/gm)).toEqual(names);
});

test('the kubectl lines that npm start prints work when pasted', async ({ onTestFinished }) => {
  const demo = await startDemo();
  onTestFinished(() => demo.stop());
  const type = openShell({
    env: { HOME: home, PATH: `${process.env.KUBEBUILDER_ASSETS}:${process.env.PATH}` },
  });
  const [get, logs] = demo.stdout.match(/(?<=^ {2})kubectl .*/gm);
  expect((await type(get)).printed()).toMatch(/^demo +True +Ready/m);
  expect((await type(logs)).printed()).toContain('listening');
});
