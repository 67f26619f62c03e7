import { expect, test } from 'vitest';
import { useFilesWorld } from '../support/gateway/use-world.js';

const world = useFilesWorld();

test('shows the index as a table', async () => {
  const app = await world.add();
  expect((await world.sluice('describe', app.name)).stdout).toMatch(
    /^main +exec +POST +maxTimeoutSeconds=120/m,
  );
});

test('shows the index as JSON, for an instance in a named workspace', async () => {
  const app = await world.add();
  const { stdout } = await world.sluice(
    'describe',
    `instances/${app.name}`,
    '--workspace',
    'default',
    '-o',
    'json',
  );
  expect(JSON.parse(stdout)).toMatchObject({ name: app.name, template: 'app' });
});
