import { text } from 'node:stream/consumers';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, inject, onTestFinished } from 'vitest';
import { startFilesWorld } from '../support/gateway/files-world.js';
import { RULES } from '../support/gateway/manifests.js';
import { makeLink, previewSettings, previewTemplate } from '../support/gateway/previews.js';
import { freePort } from '../support/processes.js';

export const COOKIE = '__Host-sluice-preview';

/** A files world with previews, and the browser, for the tests of one file or group. */
export function usePreviews({ previews, rules = RULES, ...settings } = {}) {
  const world = {};
  let browser;

  beforeAll(async () => {
    const port = await freePort();
    // Two labels after the *, so that previews are the same site to the browser, as they are in production.
    const url = `http://*.previews.localhost:${port}`;
    const config = { ...settings, listen: { port }, previews: previewSettings({ url, ...previews }) };
    Object.assign(world, await startFilesWorld(config, rules));
    await world.apply([previewTemplate()]);
    browser = await chromium.connect(inject('chromium'));
  });

  afterAll(async () => {
    await browser?.close();
    await world.stop?.();
  });

  return Object.assign(world, {
    /** A tab in a profile of its own, for the test that is running. */
    async newPage() {
      const context = await browser.newContext();
      context.setDefaultTimeout(20_000);
      onTestFinished(() => context.close());
      return context.newPage();
    },

    /** The `url` and `origin` of a new link. */
    link: ({ name }, user = 'owner', spec = {}) =>
      makeLink(world, { name, ...spec }, { token: world.tokens[user] }),

    /** A new tab that shows `app` to `user`. */
    async visit(app, user) {
      const page = await world.newPage();
      await page.goto((await world.link(app, user)).url);
      return page;
    },

    /** A new instance that serves `routes`, and a page with its name at every other path. */
    async addSite(routes = {}, options = {}) {
      const app = await world.add(options);
      app.workload.handle = async (request, response) => {
        const route = routes[request.url.split('?')[0]] ?? (() => `<h1>${app.name}</h1>`);
        const body = await text(request);
        response.setHeader('Content-Type', 'text/html').setHeader('Cache-Control', 'no-store');
        response.end(route(request, response, body));
      };
      return app;
    },
  });
}

/** Opens a WebSocket from the page, as `window.socket`. Gives the echo of "hello", or "refused". */
export function echoFrom(page, url) {
  return page.evaluate(
    (url) =>
      new Promise((resolve) => {
        const socket = new WebSocket(url);
        socket.onopen = () => socket.send('hello');
        socket.onmessage = ({ data }) => resolve(data);
        socket.onerror = () => resolve('refused');
        window.socket = socket;
      }),
    url,
  );
}

export const statusFrom = (page, path) => page.evaluate(async (path) => (await fetch(path)).status, path);

export const heading = (page) => page.locator('h1').textContent();

/** The gateway's cookie for `origin`, as the browser holds it. */
export async function sessionOf(page, origin) {
  const cookies = await page.context().cookies();
  return cookies.find(({ name, domain }) => name === COOKIE && domain === new URL(origin).hostname)?.value;
}
