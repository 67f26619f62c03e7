import { beforeAll, describe, expect, test } from 'vitest';
import { RULES } from '../../support/gateway/manifests.js';
import {
  makeLink,
  NAVIGATION,
  previewSettings,
  previewTemplate,
  signIn,
  visit,
} from '../../support/gateway/previews.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { until } from '../../support/processes.js';

const previews = previewSettings({ maxShareSeconds: 86_400 });
const world = useFilesWorld({ previews }, { ...RULES, maker: RULES.owner });
const share = ({ name }, shareSeconds = 600, user = 'owner') =>
  makeLink(world, { name, shareSeconds, path: '/cart' }, { token: world.tokens[user] });
const openWith = ({ cookie }, { url }) =>
  visit(world.gateway, url, { headers: { ...NAVIGATION, Cookie: cookie } });
const signInTo = async ({ name }) => signIn(world.gateway, await makeLink(world, { name }));
let app;

async function annotate({ objects }, annotations) {
  objects[0].metadata.annotations = annotations;
  await world.apply(objects);
}

beforeAll(async () => {
  await world.apply([previewTemplate()]);
  app = await world.add();
});

test("a visitor's cookie lasts as long as the link", async () => {
  const { opened } = await signIn(world.gateway, await share(app, 86_400));
  expect(Number(/Max-Age=(\d+)/.exec(opened.headers['set-cookie'])[1])).toBeGreaterThan(86_000);
});

test("a shorter link leaves the visitor's longer session", async () => {
  const session = await signIn(world.gateway, await share(app, 6000));
  expect((await openWith(session, await share(app))).headers).not.toHaveProperty('set-cookie');
});

test("a longer link replaces the visitor's shorter session", async () => {
  const session = await signIn(world.gateway, await share(app));
  expect((await openWith(session, await share(app, 6000))).headers).toHaveProperty('set-cookie');
});

test("the owner's link replaces a session of their share link", async () => {
  const session = await signIn(world.gateway, await share(app, 6000));
  const own = await makeLink(world, { name: app.name });
  expect((await openWith(session, own)).headers).toHaveProperty('set-cookie');
});

test("a share link replaces the owner's session that a new epoch has ended", async () => {
  const app = await world.add();
  const session = await signInTo(app);
  await annotate(app, { 'sluice.dev/preview-epoch': '2' });
  expect((await openWith(session, await share(app))).headers).toHaveProperty('set-cookie');
});

test('a revoked link leads a browser that is signed in to the app', async () => {
  const app = await world.add();
  const link = await share(app);
  await annotate(app, { 'sluice.dev/preview-epoch': '2' });
  const { headers } = await openWith(await signInTo(app), link);
  expect([headers.location, headers['set-cookie']]).toEqual([`${link.origin}/cart`, undefined]);
});

test('turning share links off ends those that were made, and their sessions', async () => {
  const link = await share(app);
  const session = await signIn(world.gateway, link);
  const at = await world.addGateway({ previews: { ...previews, maxShareSeconds: 0 } });
  expect([(await visit(at, link.url)).status, (await session.send('/', { at })).status]).toEqual([401, 401]);
  await at.stop();
});

describe('a visitor', () => {
  /** All that the link, a page and a fetch answer. */
  async function refusalsOf(link, session) {
    const answers = await Promise.all([
      visit(world.gateway, link.url, { headers: NAVIGATION }),
      session.send('/', { headers: NAVIGATION }),
      session.send('/'),
    ]);
    expect(answers.at(-1).status).toBeGreaterThanOrEqual(400);
    return answers.map(({ text }) => text.replace(/<style>.*<\/style>/s, '')).join();
  }

  test("is not told the maker's name by the question about switching", async () => {
    const link = await share(app, 600, 'maker');
    const headers = { ...NAVIGATION, 'Sec-Fetch-Site': 'cross-site' };
    const [asOwner, asVisitor] = [await signInTo(app), await signIn(world.gateway, link)];
    for (const [{ cookie }, { url }] of [
      [asOwner, link],
      [asVisitor, await makeLink(world, { name: app.name })],
    ]) {
      const { text } = await visit(world.gateway, url, { headers: { ...headers, Cookie: cookie } });
      expect([text.includes('Switch user'), text.includes('maker')]).toEqual([true, false]);
    }
  });

  test("is not told the operator's reason for a block, which the log has", async () => {
    const app = await world.add();
    const link = await share(app);
    const session = await signIn(world.gateway, link);
    await annotate(app, { 'sluice.dev/blocked': 'unpaid bills' });
    expect(await refusalsOf(link, session)).not.toContain('unpaid');
    await until(() => world.gateway.stdout.includes('unpaid bills'));
  });

  test('is told no namespace, Service or command while the app is down', async () => {
    const app = await world.add({ status: { runtimeNamespace: 'elsewhere' } });
    const link = await share(app);
    const said = await refusalsOf(link, await signIn(world.gateway, link));
    expect(said).not.toMatch(/default-default|sluice logs/);
  });
});
