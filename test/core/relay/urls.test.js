import { expect, test } from 'vitest';
import { useFilesWorld } from '../../support/gateway/use-world.js';

const world = useFilesWorld();

test.each([
  ['/api', '/v1'],
  ['/api/', '/v1/'],
  ['/proxy', '/'],
  ['/proxy/', '/'],
  ['/api//a%2Fb/%zz/...;x/%25?', '/v1//a%2Fb/%zz/...;x/%25?'],
  ['/api?component=x&q=../%2e+', '/v1?component=x&q=../%2e+'],
])('%s reaches %s', async (rest, upstream) => {
  const app = await world.add();
  expect((await world.send(app.at(rest))).json.url).toBe(upstream);
});
