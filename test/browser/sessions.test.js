import { describe, expect, test } from 'vitest';
import { RULES } from '../support/gateway/manifests.js';
import { until, write } from '../support/processes.js';
import { echoFrom, heading, sessionOf, statusFrom, usePreviews } from './support.js';

const previews = { maxShareSeconds: 600 };
const world = usePreviews({ previews, recheckSeconds: 0.5, rules: { ...RULES, leaver: RULES.owner } });

describe('a link', () => {
  test('opens the app at its path, and leaves the address bar', async () => {
    const app = await world.addSite();
    const { url, origin } = await world.link(app, 'owner', { path: '/cart?item=1' });
    const page = await world.newPage();
    await page.goto(url);
    expect([page.url(), await heading(page)]).toEqual([`${origin}/cart?item=1`, app.name]);
  });

  test('that has been used does not sign in a second browser', async () => {
    const { url } = await world.link(await world.addSite());
    const statusIn = async (page) => (await page.goto(url)).status();
    expect([await statusIn(await world.newPage()), await statusIn(await world.newPage())]).toEqual([
      200, 401,
    ]);
  });

  test('opens from a page on another site', async () => {
    const [app, chat] = [await world.addSite(), await world.workload()];
    const { url, origin } = await world.link(app);
    chat.handle = (_request, response) =>
      response.setHeader('Content-Type', 'text/html').end(`<a href="${url}">Open</a>`);
    const page = await world.newPage();
    await page.goto(`http://chat.localhost:${chat.port}`);
    await page.locator('a').click();
    await page.waitForURL(`${origin}/`);
    expect(await heading(page)).toBe(app.name);
  });

  test('shows neither its ticket nor its session to the app, its script or the log', async () => {
    const app = await world.addSite();
    const { url, origin } = await world.link(app);
    const page = await world.newPage();
    await page.goto(url);
    await echoFrom(page, '/live');
    const seen = JSON.stringify([
      app.workload.requests.map(({ url, rawHeaders }) => [url, rawHeaders]),
      await page.evaluate(() => [
        document.cookie,
        document.referrer,
        performance.getEntries(),
        navigation.entries().map(({ url }) => url),
      ]),
      world.gateway.stdout,
    ]);
    expect(seen).not.toContain(new URL(url).searchParams.get('ticket'));
    expect(seen).not.toContain(await sessionOf(page, origin));
  });
});

describe('in a browser that is signed in', () => {
  test('an expired link leads to the app', async () => {
    const app = await world.addSite();
    const { url, origin, expirationTimestamp } = await world.link(app, 'owner', {
      path: '/cart',
      shareSeconds: 1,
    });
    const page = await world.visit(app);
    await until(() => Date.now() > Date.parse(expirationTimestamp));
    await page.goto(url);
    expect([page.url(), await heading(page)]).toEqual([`${origin}/cart`, app.name]);
  });

  test('the owner’s own share link leaves their session as it is', async () => {
    const app = await world.addSite();
    const page = await world.visit(app);
    const { url, origin } = await world.link(app, 'owner', { path: '/cart', shareSeconds: 60 });
    const before = await sessionOf(page, origin);
    await page.goto(url);
    expect([page.url(), await sessionOf(page, origin)]).toEqual([`${origin}/cart`, before]);
  });
});

describe('with a short sessionSeconds', () => {
  const world = usePreviews({ previews: { ...previews, sessionSeconds: 1 } });

  test('a share link’s visitor stays in', async () => {
    const app = await world.addSite();
    const page = await world.newPage();
    await page.goto((await world.link(app, 'owner', { shareSeconds: 600 })).url);
    const openedAt = Date.now();
    await until(() => Date.now() > openedAt + 1000);
    expect((await page.reload()).status()).toBe(200);
  });
});

describe('signing out', () => {
  test('by its address ends the session', async () => {
    const page = await world.visit(await world.addSite());
    const { origin } = new URL(page.url());
    await page.goto(`${origin}/.sluice/sign-out`);
    expect((await page.goto(origin)).status()).toBe(401);
  });

  test('ends another tab’s WebSocket', async () => {
    const page = await world.visit(await world.addSite());
    expect(await echoFrom(page, '/live')).toBe('hello');
    await (await page.context().newPage()).goto(new URL('/.sluice/sign-out', page.url()).href);
    await page.waitForFunction(() => window.socket.readyState === WebSocket.CLOSED);
  });

  test('from another app’s link takes a press of the button', async () => {
    const page = await world.visit(await world.addSite());
    const { origin } = new URL(page.url());
    const other = await world.addSite({ '/': () => `<a href="${origin}/.sluice/sign-out">Out</a>` });
    await page.goto((await world.link(other)).url);
    await page.locator('a').click();
    await page.waitForURL(`${origin}/.sluice/sign-out`);
    expect(await sessionOf(page, origin)).toBeDefined();

    await page.getByRole('button').click();
    await expect.poll(() => sessionOf(page, origin)).toBeUndefined();
  });
});

test('losing the right ends the page’s requests and its socket', async () => {
  const page = await world.visit(await world.addSite(), 'leaver');
  expect([await statusFrom(page, '/data'), await echoFrom(page, '/live')]).toEqual([200, 'hello']);

  write(world.folder, 'leaver.token', '');
  await expect.poll(() => statusFrom(page, '/data')).toBeOneOf([401, 403]);
  await page.waitForFunction(() => window.socket.readyState === WebSocket.CLOSED);
});
