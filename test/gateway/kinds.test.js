import { afterAll, beforeAll, expect, test } from 'vitest';
import { applyExample, exampleKinds, kindPath } from '../support/examples.js';
import { startFilesWorld } from '../support/files-world.js';
import { runSluice } from '../support/processes.js';
import { expectRefusal } from '../support/source-suite.js';

let world;
beforeAll(async () => {
  const everything = { resources: ['*'], verbs: ['*'] };
  const rules = { owner: [everything], member: [{ ...everything, namespaces: ['team-a'] }] };
  world = await startFilesWorld({ kinds: exampleKinds('crossplane', 'stakater', 'helm-releases') }, rules);
});
afterAll(() => world.stop());

test('a Crossplane composite is served in its namespace, through the same confinement', async () => {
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
  const { stdout } = await runSluice(['call', 'Apps/shop', 'proxy/cart', '-n', 'team-a'], world.env());
  expect(JSON.parse(stdout)).toMatchObject({ name: 'team-a/shop-web', url: '/cart' });
  expectRefusal(
    await world.send(kindPath('team-a', 'apps/borrower/proxy')),
    409,
    'confine',
    /crossplane.io\/composite=borrower/,
  );
  expectRefusal(
    await world.send(kindPath('team-a', 'apps/escaper/proxy')),
    409,
    'confine',
    /status.webRef.namespace/,
  );
  expectRefusal(await world.send(kindPath('team-b', 'apps/shop/proxy')), 404, 'authorize', /not found/);
  expectRefusal(
    await world.send('/dataplane/clusters/default/apps/shop/proxy'),
    404,
    'parse',
    /needs a namespace/,
  );
});

test.each(['templategroupinstances', 'clustertemplateinstances'])(
  'a member of %s is served to its own namespace',
  async (resource) => {
    await applyExample(world, 'stakater');
    const token = world.tokens.member;
    expect((await world.send(kindPath('team-a', `${resource}/dashboards/proxy`), { token })).json.name).toBe(
      'team-a/dashboard',
    );
    expect((await world.send(kindPath('team-a', `${resource}/dashboards/status`), { token })).json).toEqual({
      status: 'Deployed',
    });
    expectRefusal(
      await world.send(kindPath('team-b', `${resource}/dashboards/proxy`), { token }),
      403,
      'authorize',
      /team-b/,
    );
  },
);

test('Helm releases in one namespace are kept apart by their label', async () => {
  await applyExample(world, 'helm-releases', (objects) => {
    objects[3].metadata.labels['app.kubernetes.io/instance'] = 'someone-else';
  });
  expect((await world.send(kindPath('environments', 'helmreleases/blue/proxy'))).json.name).toBe(
    'environments/blue-web',
  );
  expectRefusal(
    await world.send(kindPath('environments', 'helmreleases/green/proxy')),
    409,
    'confine',
    /lacks the label/,
  );
});
