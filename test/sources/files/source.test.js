import { describe, expect, test } from 'vitest';
import { sourceSuite } from '../../support/gateway/source-suite.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';

const world = useFilesWorld();

describe('on files', () => sourceSuite(() => world));

test('a name of 253 characters is served', async () => {
  const name = 'n'.repeat(253);
  await world.add({ edit: ({ instance }) => (instance.metadata.name = name) });
  expect((await world.send(world.path(name, '/api'))).status).toBe(200);
});
