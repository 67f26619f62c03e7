// Alice is signed in to her shop. In the same browser she opens the blog of Bob, another tenant.
import { beforeAll, describe, expect, test } from 'vitest';
import { RULES } from '../support/gateway/manifests.js';
import { startWorkload } from '../support/gateway/workload.js';
import { until } from '../support/processes.js';
import { COOKIE, echoFrom, heading, sessionOf, statusFrom, usePreviews } from './support.js';

const owning = (name) => RULES.owner.map((rule) => ({ ...rule, resourceNames: [name] }));
// Carol works on the shop too, so a link of hers is a session that Bob's page could swap in.
const rules = { ...RULES, alice: owning('shop'), carol: owning('shop'), bob: owning('blog') };

/** A worker that tells its app of every address that it sees. */
const WORKER = `
  addEventListener('fetch', (event) => event.respondWith(
    fetch('/seen?' + event.request.url).then(() => fetch(event.request))));`;

let blogOrigin = '';

/** The shop does nothing to protect itself. */
const SHOP = {
  '/orders': (_request, response) => {
    response.setHeader('Access-Control-Allow-Origin', blogOrigin);
    response.setHeader('Access-Control-Allow-Credentials', 'true');
    response.setHeader('Content-Type', 'text/javascript');
    response.setHeader('Cache-Control', 'max-age=600');
    return 'window.orders = 3';
  },
  '/widget': () => '<h1>widget</h1>',
  '/worker.js': (_request, response) => {
    response.setHeader('Content-Type', 'text/javascript');
    response.setHeader('Cache-Control', 'max-age=600');
    return WORKER;
  },
};

function useTenants(previews) {
  const world = usePreviews({ rules, previews: { maxShareSeconds: 600, ...previews } });
  const apps = {};
  beforeAll(async () => {
    apps.shop = await world.addSite(SHOP, { name: 'shop' });
    apps.blog = await world.addSite({}, { name: 'blog' });
    blogOrigin = (await world.link(apps.blog)).origin;
  });

  /** Alice's two tabs. `reached` gives the paths that the shop has been asked for since they opened. */
  async function openTabs() {
    const shop = await world.visit(apps.shop, 'alice');
    const blog = await shop.context().newPage();
    await blog.goto((await world.link(apps.blog, 'bob', { shareSeconds: 600 })).url);
    expect([await heading(shop), await heading(blog)]).toEqual(['shop', 'blog']);
    const { requests } = apps.shop.workload;
    requests.length = 0;
    const reached = () => requests.map(({ url }) => url).filter((url) => url !== '/favicon.ico');
    return { shop, blog, origin: new URL(shop.url()).origin, reached };
  }
  return { world, apps, openTabs };
}

/** Adds an element to the page, and waits until it has loaded or failed to. */
function embed(page, tag, src) {
  return page.evaluate(
    ([tag, src]) =>
      new Promise((resolve) => {
        const done = () => resolve();
        document.body.append(
          Object.assign(document.createElement(tag), { src, onload: done, onerror: done }),
        );
      }),
    [tag, src],
  );
}

/** Whether a frame of `url` shows the shop's widget. */
async function canFrame(page, url) {
  await embed(page, 'iframe', url);
  return (await page.frames()[1].content()).includes('<h1>widget</h1>');
}

const { world, apps, openTabs } = useTenants();

describe('another tenant’s page', () => {
  test('is the same site, so the browser sends the session with its requests', async () => {
    const { blog, origin } = await openTabs();
    const sent = blog.waitForRequest(`${origin}/orders`);
    await blog.evaluate((url) => location.assign(url), `${origin}/orders`);
    const { cookie, 'sec-fetch-site': site } = await (await sent).allHeaders();
    expect([site, cookie]).toEqual(['same-site', expect.stringContaining(COOKIE)]);
  });

  describe.each(['the gateway', 'the browser’s cache'])('cannot read the app from %s', (source) => {
    async function openOrders() {
      const { shop, blog, origin } = await openTabs();
      if (source !== 'the gateway')
        await shop.evaluate(() => fetch('/orders').then((answer) => answer.text()));
      return { blog, url: `${origin}/orders` };
    }

    test('with fetch', async () => {
      const { blog, url } = await openOrders();
      const read = (url) => fetch(url, { credentials: 'include' }).then((answer) => answer.text());
      await expect(blog.evaluate(read, url)).rejects.toThrow('Failed to fetch');
    });

    test('as a script', async () => {
      const { blog, url } = await openOrders();
      await embed(blog, 'script', url);
      expect(await blog.evaluate(() => window.orders)).toBeUndefined();
    });
  });

  test('cannot post to the app with fetch', async () => {
    const { blog, origin, reached } = await openTabs();
    const post = (url) =>
      fetch(url, { method: 'POST', mode: 'no-cors', credentials: 'include' }).catch(() => {});
    await blog.evaluate(post, `${origin}/orders`);
    expect(reached()).toEqual([]);
  });

  test.each(['origin', 'no-referrer'])(
    'cannot post a form to the app, with referrer policy %s',
    async (policy) => {
      const { blog, origin, reached } = await openTabs();
      await blog.setContent(`<meta name="referrer" content="${policy}">
      <form method="post" action="${origin}/buy"><button>Read more</button></form>`);
      await blog.locator('button').click();
      await blog.waitForURL(`${origin}/buy`);
      expect(reached()).toEqual([]);
    },
  );

  test('cannot prefetch the app', async () => {
    const { blog, origin, reached } = await openTabs();
    const content = JSON.stringify({ prefetch: [{ urls: [`${origin}/buy`] }] });
    await blog.addScriptTag({ type: 'speculationrules', content });
    await until(() => reached().length > 0 || world.gateway.stdout.includes('may not be prefetched'));
    expect(reached()).toEqual([]);
  });

  test('cannot frame the app', async () => {
    const { blog, origin, reached } = await openTabs();
    expect([await canFrame(blog, `${origin}/widget`), reached()]).toEqual([false, []]);
  });

  test('cannot open a socket to the app', async () => {
    const { blog, origin } = await openTabs();
    expect(await echoFrom(blog, `${origin}/live`)).toBe('refused');
  });

  test('cannot take the session, by its script or by its server', async () => {
    const { blog } = await openTabs();
    await statusFrom(blog, '/collect');
    const sentToServer = apps.blog.workload.requests.findLast(({ url }) => url === '/collect').headers.cookie;
    expect([await blog.evaluate(() => document.cookie), sentToServer]).toEqual(['', undefined]);
  });

  test('cannot swap the session by opening a link', async () => {
    const { shop, blog, origin } = await openTabs();
    const before = await sessionOf(shop, origin);
    const { url } = await world.link(apps.shop, 'carol');
    await blog.evaluate((url) => location.assign(url), url);
    await blog.waitForURL(`${origin}/**`);
    expect(await sessionOf(shop, origin)).toBe(before);
  });

  test('cannot swap the session by redirecting a typed address to a link', async () => {
    const { shop, blog, origin } = await openTabs();
    const before = await sessionOf(shop, origin);
    const { url } = await world.link(apps.shop, 'carol');
    const redirector = await world.addSite({
      '/typed': (_request, response) => void response.writeHead(302, { Location: url }),
    });
    await blog.goto((await world.link(redirector, 'owner', { path: '/typed' })).url);
    expect([new URL(blog.url()).origin, await sessionOf(shop, origin)]).toEqual([origin, before]);
  });

  test('can offer a link that swaps the session once the person agrees', async () => {
    const { shop, blog, origin } = await openTabs();
    const before = await sessionOf(shop, origin);
    const { url } = await world.link(apps.shop, 'carol');
    await blog.evaluate((url) => location.assign(url), url);
    await blog.getByRole('button').click();
    await blog.waitForURL(`${origin}/`);
    expect(await heading(blog)).toBe('shop');
    expect(await sessionOf(shop, origin)).not.toBe(before);
  });

  test('cannot swap the session with a cookie on the parent domain', async () => {
    const { shop, blog, origin } = await openTabs();
    const [{ name, value }] = await (await world.visit(apps.shop, 'carol')).context().cookies();
    // A longer path puts a cookie first. A browser sends one that has no name as its bare value.
    for (const prefix of ['', '=', '\u2000']) {
      const planted = `${prefix}${name}=${value}; Domain=previews.localhost; Path=/buy; Secure`;
      await blog.evaluate(`document.cookie = ${JSON.stringify(planted)}`);
    }
    const post = async (url) => (await fetch(url, { method: 'POST' })).headers.get('X-Request-Id');
    const id = await shop.evaluate(post, `${origin}/buy`);
    await expect.poll(() => world.gateway.logs().find((record) => record.id === id)?.user).toBe('alice');
  });
});

describe('an app', () => {
  test('can frame itself', async () => {
    const { shop } = await openTabs();
    expect(await canFrame(shop, '/widget')).toBe(true);
  });

  test('never sees a ticket through a service worker, even one from the browser’s cache', async () => {
    const { shop, reached } = await openTabs();
    await shop.evaluate(async () => {
      await (await fetch('/worker.js')).text();
      const registering = navigator.serviceWorker.register('/worker.js', { updateViaCache: 'all' });
      await registering.then(() => navigator.serviceWorker.ready).catch(() => {});
    });
    await shop.goto((await world.link(apps.shop, 'alice')).url);
    expect(reached()).toEqual(['/worker.js', '/']);
  });

  test('never sees a ticket in the tab’s history', async () => {
    const { blog, origin } = await openTabs();
    await blog.evaluate((url) => location.assign(url), (await world.link(apps.shop, 'carol')).url);
    await blog.getByRole('link', { name: 'Stay as I am' }).click();
    await blog.waitForURL(`${origin}/`);
    const seen = await blog.evaluate(() => [
      document.referrer,
      ...navigation.entries().map(({ url }) => url),
    ]);
    expect(seen.join(' ')).not.toContain('ticket=');
  });
});

describe('with frameAncestors', () => {
  const frameAncestors = [];
  beforeAll(async () => {
    const portal = await startWorkload();
    portal.handle = (_request, response) => response.setHeader('Content-Type', 'text/html').end('<body>');
    frameAncestors.push(`http://portal.localhost:${portal.port}`);
    return () => portal.stop();
  });
  const { world, apps, openTabs } = useTenants({ frameAncestors });

  test('the portal can frame a link', async () => {
    const page = await world.newPage();
    await page.goto(frameAncestors[0]);
    expect(await canFrame(page, (await world.link(apps.shop, 'alice', { path: '/widget' })).url)).toBe(true);
  });

  test('another tenant’s page still cannot frame the app', async () => {
    const { blog, origin } = await openTabs();
    expect(await canFrame(blog, `${origin}/widget`)).toBe(false);
  });
});
