import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { examplePath } from '../support/examples.js';
import { instance, secret, service, template } from '../support/manifests.js';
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

test('shows every route, without Services or Secrets', async () => {
  expect(
    await render([
      template(),
      instance('a', HOME),
      template('bare', { dataPlane: undefined }),
      instance('b', HOME, { template: 'bare' }),
    ]),
  ).toMatchObject({
    code: 0,
    'instances/a status': 'the status',
    'instances/a api': `${HOME}/a:http/v1 (token from a)`,
    'instances/a main/db': `${HOME}/a:tcp (TCP)`,
    'instances/a main/exec': `${HOME}/a:exec/exec (token from a)`,
    'instances/b': 'no data plane',
  });
});

test('shows each refusal, and exits 1', async () => {
  const instances = [
    instance('a', 'victim'),
    instance('b', HOME, { template: 'gone' }),
    instance('c', HOME),
    instance('d', HOME),
  ];
  expect(
    await render([template(), ...instances, service('d', HOME), secret('other', HOME, 'x')]),
  ).toMatchObject({
    code: 1,
    'instances/a status': 'the status',
    'instances/a api': expect.stringContaining('status.runtimeNamespace'),
    'instances/b': 'Template "gone" does not exist',
    'instances/c api': expect.stringContaining('Service "c" does not exist'),
    'instances/d api': expect.stringContaining('Secret "d" does not exist'),
    'instances/d portforward': `${HOME}/d:tcp (TCP)`,
  });
});

test('follows the config’s transport and, on kcp, the object’s workspace', async () => {
  const config = write(scratch(), 'gateway.json', { kubernetes: { kcp: true, transport: 'apiserver' } });
  const app = instance('a', 'ws1-default');
  app.metadata.annotations = { 'kcp.io/cluster': 'ws1' };
  expect(await render([template(), app], '--config', config)).toMatchObject({
    'instances/a log': expect.stringContaining('ws1-default/a:http'),
    'instances/a portforward': expect.stringContaining('kubernetes.transport'),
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

test('input with nothing to render, or a bad manifest, is an error that says where', async () => {
  expect(await runSluice(['render', examplePath('crossplane', 'manifests.yaml')])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--config'),
  });
  const bad = write(scratch(), 'bad.yaml', 'kind: List\nitems:\n  - { apiVersion: v1, kind: Service }\n');
  expect((await runSluice(['render', bad])).stderr).toMatch(
    /bad.yaml: document 1, items\[0\]: metadata.name: is required\n$/,
  );
});
