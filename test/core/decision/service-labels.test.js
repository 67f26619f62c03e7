import { beforeAll, expect, test } from 'vitest';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';

const world = useFilesWorld({ serviceLabels: { env: '{name}' } });

/** An instance whose Service and Secret carry its name. All share one namespace. */
function addLabelled(name, status) {
  const edit = ({ service, secret }) => {
    service.metadata.labels = secret.metadata.labels = { env: name };
  };
  return world.add({ name, status, edit });
}

let mine;
beforeAll(async () => {
  mine = await addLabelled('mine');
});

test('an instance reaches what has its label', async () => {
  expect((await world.send(mine.at('/api'))).status).toBe(200);
});

test.each([
  ['Service', 'a', 'serviceRef', /Service "mine" lacks the label env=a/],
  ['Secret', 'b', 'controlSecretRef', /Secret "mine" lacks the label env=b/],
])('an instance cannot borrow its neighbour’s %s', async (_kind, name, ref, cause) => {
  const thief = await addLabelled(name, { [ref]: { name: 'mine' } });
  expectRefusal(await world.send(thief.at('/api')), 409, 'confine', cause);
});
