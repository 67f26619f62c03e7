import { beforeAll, beforeEach, expect, test } from 'vitest';
import { makeLink, previewSettings, previewTemplate, signIn, visit } from '../../support/gateway/previews.js';
import { useClockedWorld } from '../../support/gateway/use-world.js';

const previews = previewSettings({ maxShareSeconds: 600, sessionSeconds: 20 });
const world = useClockedWorld({ previews, recheckSeconds: 600 });
const opens = async ({ url }) => (await visit(world.gateway, url)).status !== 401;
let name;

beforeAll(async () => {
  await world.apply([previewTemplate()]);
  ({ name } = await world.add());
});
// A timestamp holds whole seconds.
beforeEach(() => world.pass(1000 - (world.clock.wallTime() % 1000)));

/** What `look` gives just before `ms` have passed, and then. */
async function around(ms, look) {
  await world.pass(ms - 1);
  const before = await look();
  await world.pass(1);
  return [before, await look()];
}

test('a link says that it opens for a minute', async () => {
  const { expirationTimestamp } = await makeLink(world, { name });
  expect(Date.parse(expirationTimestamp)).toBe(world.clock.wallTime() + 60_000);
});

test('a link opens for a minute', async () => {
  const link = await makeLink(world, { name });
  expect(await around(60_000, () => opens(link))).toEqual([true, false]);
});

test('a share link and its session end together', async () => {
  const link = await makeLink(world, { name, shareSeconds: 10 });
  const session = await signIn(world.gateway, link);
  expect(await around(10_000, async () => [await opens(link), (await session.send()).status])).toEqual([
    [true, 200],
    [false, 401],
  ]);
});

test('a socket ends with its session at sessionSeconds, before any recheck', async () => {
  const session = await signIn(world.gateway, await makeLink(world, { name }));
  await world.after(20_000, (await session.openWebSocket()).closed);
  expect((await session.send()).status).toBe(401);
});
