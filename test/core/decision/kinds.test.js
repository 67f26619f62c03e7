import { beforeAll, describe, expect, test } from 'vitest';
import { applyExample, exampleKinds, kindPath } from '../../support/cluster/examples.js';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { runSluice } from '../../support/processes.js';

const everything = { resources: ['*'], verbs: ['*'] };
const rules = { owner: [everything], member: [{ ...everything, namespaces: ['team-a'] }] };
const world = useFilesWorld({ kinds: exampleKinds('crossplane', 'stakater', 'helm-releases') }, rules);

describe('a Crossplane composite', () => {
  beforeAll(async () => {
    await applyExample(world, 'crossplane', (objects) => {
      const like = (name, webRef) => ({
        ...objects[0],
        metadata: { name, namespace: 'team-a' },
        status: { webRef },
      });
      objects.push(
        like('borrower', { name: 'shop-web' }),
        like('escaper', { name: 'dashboard', namespace: 'team-b' }),
      );
    });
  });

  test('is served in its namespace', async () => {
    const { stdout } = await runSluice(['call', 'Apps/shop', 'proxy/cart', '-n', 'team-a'], world.env());
    expect(JSON.parse(stdout)).toMatchObject({ name: 'team-a/shop-web', url: '/cart' });
  });

  test.each([
    [
      'cannot borrow another’s Service',
      kindPath('team-a', 'apps/borrower/proxy'),
      409,
      'confine',
      /crossplane.io\/composite=borrower/,
    ],
    [
      'cannot leave its namespace',
      kindPath('team-a', 'apps/escaper/proxy'),
      409,
      'confine',
      /status.webRef.namespace/,
    ],
    [
      'is not found in another namespace',
      kindPath('team-b', 'apps/shop/proxy'),
      404,
      'authorize',
      /not found/,
    ],
    [
      'needs a namespace in its address',
      '/dataplane/clusters/default/apps/shop/proxy',
      404,
      'parse',
      /needs a namespace/,
    ],
  ])('%s', async (_name, path, ...refusal) => {
    expectRefusal(await world.send(path), ...refusal);
  });
});

describe.each(['templategroupinstances', 'clustertemplateinstances'])('a member of %s', (resource) => {
  beforeAll(() => applyExample(world, 'stakater'));
  const call = (namespace, verb) =>
    world.send(kindPath(namespace, `${resource}/dashboards/${verb}`), { token: world.tokens.member });

  test('is served to its own namespace', async () => {
    expect((await call('team-a', 'proxy')).json.name).toBe('team-a/dashboard');
  });

  test('shows only its own status', async () => {
    expect((await call('team-a', 'status')).json).toEqual({ status: 'Deployed' });
  });

  test('is refused to another namespace’s caller', async () => {
    expectRefusal(await call('team-b', 'proxy'), 403, 'authorize', /team-b/);
  });
});

describe('a Helm release that shares a namespace', () => {
  beforeAll(async () => {
    await applyExample(world, 'helm-releases', (objects) => {
      objects[3].metadata.labels['app.kubernetes.io/instance'] = 'someone-else';
    });
  });

  test('reaches the Service with its label', async () => {
    expect((await world.send(kindPath('environments', 'helmreleases/blue/proxy'))).json.name).toBe(
      'environments/blue-web',
    );
  });

  test('is kept from a Service with another’s label', async () => {
    expectRefusal(
      await world.send(kindPath('environments', 'helmreleases/green/proxy')),
      409,
      'confine',
      /lacks the label/,
    );
  });
});
