// Two apps that do not trust each other, each behind its own `sluice proxy`, in one browser.
// That browser reaches only names under .localhost, so test/cli has the tests of the bare address.
import { beforeAll, expect, test } from 'vitest';
import { startLocalProxy } from '../support/local-proxy.js';
import { echoFrom, heading, usePreviews } from './support.js';

const world = usePreviews();
const ROUTES = {
  '/login': (_request, response) => {
    response.writeHead(302, { 'Set-Cookie': 'session=1; Domain=localhost', Location: '/account' });
  },
  '/account': ({ headers }) => `<h1>${headers.cookie ?? 'no cookie'}</h1>`,
  '/worker.js': (_request, response) => void response.setHeader('Content-Type', 'text/javascript'),
};
let shop;
let blog;
beforeAll(async () => {
  [shop, blog] = await Promise.all(
    [await world.addSite(ROUTES), await world.addSite(ROUTES)].map(async (app) =>
      Object.assign(await startLocalProxy(world, [app.name]), { app }),
    ),
  );
});

async function visit(url) {
  const page = await world.newPage();
  await page.goto(url);
  return page;
}

const socketOf = ({ origin }) => origin.replace('http', 'ws');

test('the address that is printed for a browser shows the app', async () => {
  const page = await visit(`${shop.origin}/cart`);
  expect(await heading(page)).toBe(shop.app.name);
});

test("an app's cookie comes back to it, and does not go to the other", async () => {
  const page = await visit(`${shop.origin}/login`);
  expect(await heading(page)).toBe('session=1');
  await page.goto(`${blog.origin}/account`);
  expect(await heading(page)).toBe('no cookie');
});

test('a page opens a WebSocket to its own app', async () => {
  expect(await echoFrom(await visit(shop.origin), socketOf(shop))).toBe('hello');
});

test('a page sees that its app has refused a WebSocket', async () => {
  blog.app.workload.handleUpgrade = (_request, socket) => socket.end('HTTP/1.1 403 Forbidden\r\n\r\n');
  const page = await visit(blog.origin);
  const firstEvent = (url) =>
    new Promise((resolve) => {
      const socket = new WebSocket(url);
      socket.onopen = socket.onerror = ({ type }) => resolve(type);
    });
  expect(await page.evaluate(firstEvent, socketOf(blog))).toBe('error');
});

test("nothing that another app's page sends arrives", async () => {
  const page = await visit(blog.origin);
  await page.evaluate(async (url) => {
    const loaded = (tag) =>
      new Promise((resolve) => {
        const element = Object.assign(document.createElement(tag), {
          onload: resolve,
          onerror: resolve,
          src: url,
        });
        document.body.append(element);
      });
    const fetched = (method) => fetch(url, { method, mode: 'no-cors' });
    await Promise.allSettled([...['GET', 'POST'].map(fetched), ...['img', 'script', 'iframe'].map(loaded)]);
  }, `${shop.origin}/foreign`);
  expect(await echoFrom(page, `${socketOf(shop)}/foreign`)).toBe('refused');
  expect(shop.app.workload.requests.filter(({ url }) => url === '/foreign')).toEqual([]);
});

test('an app cannot install a service worker', async () => {
  const page = await visit(shop.origin);
  await expect(page.evaluate(() => navigator.serviceWorker.register('/worker.js'))).rejects.toThrow(/403/);
});
