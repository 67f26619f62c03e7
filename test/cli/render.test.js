import { beforeAll, describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { examplePath } from '../support/cluster/examples.js';
import { instance, secret, service, template } from '../support/gateway/manifests.js';
import { runSluice, scratch, write } from '../support/processes.js';

const HOME = 'default-default';

async function render(items, ...flags) {
  const { code, stdout } = await runSluice(['render', '-', '-o', 'json', ...flags], {
    input: stringify({ apiVersion: 'v1', kind: 'List', items }),
  });
  const routes = JSON.parse(stdout).map(({ instance, verb = '', target, refusal }) => [
    `${instance} ${verb}`.trim(),
    target ?? refusal.message,
  ]);
  return { code, ...Object.fromEntries(routes) };
}

describe('without Services or Secrets', () => {
  let routes;
  beforeAll(async () => {
    routes = await render([
      template(),
      instance('a', HOME),
      template('bare', { dataPlane: undefined }),
      instance('b', HOME, { template: 'bare' }),
    ]);
  });

  test('exits with 0', () => expect(routes.code).toBe(0));

  test.each([
    ['a status verb', 'instances/a status', 'the status'],
    ['an HTTP verb', 'instances/a api', `${HOME}/a:http/v1 (token from a)`],
    ['a TCP verb', 'instances/a main/db', `${HOME}/a:tcp (TCP)`],
    ['exec', 'instances/a main/exec', `${HOME}/a:exec/exec (token from a)`],
    ['an instance with no data plane', 'instances/b', 'no data plane'],
  ])('shows %s', (_name, route, target) => expect(routes[route]).toBe(target));
});

describe('with faulty instances', () => {
  let routes;
  beforeAll(async () => {
    const instances = [
      instance('a', 'victim'),
      instance('b', HOME, { template: 'gone' }),
      instance('c', HOME),
      instance('d', HOME),
    ];
    routes = await render([template(), ...instances, service('d', HOME), secret('other', HOME, 'x')]);
  });

  test('exits with 1', () => expect(routes.code).toBe(1));

  test.each([
    ['a forged runtime namespace', 'instances/a api', expect.stringContaining('status.runtimeNamespace')],
    ['a missing Template', 'instances/b', 'Template "gone" does not exist'],
    ['a missing Service', 'instances/c api', expect.stringContaining('Service "c" does not exist')],
    ['a missing Secret', 'instances/d api', expect.stringContaining('Secret "d" does not exist')],
    ['the status, which needs no runtime namespace', 'instances/a status', 'the status'],
    ['a tunnel, which needs no Secret', 'instances/d portforward', `${HOME}/d:tcp (TCP)`],
  ])('shows %s', (_name, route, shown) => expect(routes[route]).toEqual(shown));
});

describe('with a config for kcp and the apiserver transport', () => {
  let routes;
  beforeAll(async () => {
    const config = write(scratch(), 'gateway.json', { kubernetes: { kcp: true, transport: 'apiserver' } });
    const app = instance('a', 'ws1-default');
    app.metadata.annotations = { 'kcp.io/cluster': 'ws1' };
    routes = await render([template(), app], '--config', config);
  });

  test('follows the object’s workspace', () => {
    expect(routes['instances/a log']).toContain('ws1-default/a:http');
  });

  test('refuses a tunnel', () => {
    expect(routes['instances/a portforward']).toContain('kubernetes.transport');
  });
});

test.each([
  ['crossplane', /^apps\/team-a\/shop +proxy +GET,POST +team-a\/shop-web:8080\/$/m],
  ['stakater', /^templategroupinstances\/team-b\/dashboards +proxy +GET +team-b\/dashboard:http\/$/m],
  ['helm-releases', /^helmreleases\/environments\/green +proxy +GET,POST +environments\/green-web:http\/$/m],
])('renders the %s example', async (name, row) => {
  const result = await runSluice([
    'render',
    examplePath(name, 'manifests.yaml'),
    '--config',
    examplePath(name, 'gateway.yaml'),
  ]);
  expect(result).toMatchObject({ code: 0, stdout: expect.stringMatching(row) });
});

test('input with nothing to render is an error that suggests --config', async () => {
  expect(await runSluice(['render', examplePath('crossplane', 'manifests.yaml')])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--config'),
  });
});

test('a bad manifest is an error that says where', async () => {
  const bad = write(scratch(), 'bad.yaml', 'kind: List\nitems:\n  - { apiVersion: v1, kind: Service }\n');
  expect((await runSluice(['render', bad])).stderr).toMatch(
    /bad.yaml: document 1, items\[0\]: metadata.name: is required\n$/,
  );
});

test('reads a directory as the files source does', async () => {
  const folder = scratch();
  write(folder, 'template.yaml', stringify(template()));
  write(folder, 'below/a.json', instance('a', HOME));
  write(folder, '.hidden/broken.yaml', '{');
  write(folder, 'notes.txt', '{');
  expect(await runSluice(['render', folder])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('instances/a'),
  });
});

describe("a Template's idle", () => {
  function withIdle(text) {
    const manifest = template();
    manifest.metadata.annotations['sluice.dev/idle'] = text;
    return runSluice(['render', '-'], {
      input: [manifest, instance('a', HOME)].map(JSON.stringify).join('\n---\n'),
    });
  }

  test('is shown', async () => {
    expect(await withIdle('{"afterSeconds": 600, "suspend": {"spec": {"paused": true}}}')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('idle after 600 s: sets spec.paused=true; a call waits up to 120 s'),
    });
  });

  test('is a problem if it is malformed', async () => {
    expect(await withIdle('{"afterSeconds": 1}')).toMatchObject({
      code: 1,
      stdout: expect.stringContaining('PROBLEM: Template "app": sluice.dev/idle is malformed: afterSeconds'),
    });
  });
});

describe('with pods', () => {
  const shop = { apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'shop', namespace: 'team-a' } };
  const configWith = (more, settings) => {
    const kind = { group: 'apps', version: 'v1', resource: 'deployments', namespaced: true };
    const pods = { verbs: ['log', 'portforward'] };
    const kinds = [{ ...kind, runtimeNamespace: '{namespace}', pods, ...more }];
    return ['--config', write(scratch(), 'gateway.json', { kinds, ...settings })];
  };
  const OWNED = {
    code: 0,
    'deployments/team-a/shop log': 'the Pods in team-a that it owns',
    'deployments/team-a/shop portforward': 'the Pods in team-a that it owns (TCP)',
  };
  const withAnnotation = (pods) => {
    const manifest = template('app', { dataPlane: undefined });
    manifest.metadata.annotations = { 'sluice.dev/pods': JSON.stringify({ verbs: ['log'], ...pods }) };
    return render([manifest, instance('a', HOME)]);
  };

  test("a kind's verbs lead to the object's Pods", async () => {
    expect(await render([shop], ...configWith())).toEqual(OWNED);
  });

  test("an object that lacks the Services of its kind's data plane has only its Pods", async () => {
    const log = { serviceName: '{name}-agent', port: 7070 };
    const dataPlane = { endpoints: { log }, components: { main: { endpoints: { log } } } };
    expect(await render([shop, service('other', 'team-a')], ...configWith({ dataPlane }))).toEqual(OWNED);
  });

  test("a Pod's port is refused on the apiserver transport", async () => {
    const routes = await render([shop], ...configWith({}, { kubernetes: { transport: 'apiserver' } }));
    expect(routes['deployments/team-a/shop portforward']).toContain('kubernetes.transport');
  });

  test('a Template needs only the annotation', async () => {
    expect(await withAnnotation({ labels: { app: '{name}' } })).toEqual({
      code: 0,
      'instances/a log': `the Pods in ${HOME} with the labels app=a`,
    });
  });

  test("labels that would pick other objects' Pods are refused", async () => {
    expect(await withAnnotation({ labels: { app: 'web' } })).toEqual({
      code: 1,
      'instances/a log': expect.stringContaining('must hold {name}'),
    });
  });
});
