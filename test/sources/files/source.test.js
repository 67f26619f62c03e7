import { describe, expect, test } from 'vitest';
import { sourceSuite } from '../../support/gateway/source-suite.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { speaking } from '../../support/gateway/world.js';

const world = useFilesWorld();

describe.each(['1.1', '2'])('on files, over HTTP/%s', (version) =>
  sourceSuite(() => speaking(version, world)),
);

test('a name of 253 characters is served', async () => {
  const name = 'n'.repeat(253);
  await world.add({ edit: ({ instance }) => (instance.metadata.name = name) });
  expect((await world.send(world.path(name, '/api'))).status).toBe(200);
});
