// An instance has a front end and an API, each in a Pod of its own.
import { beforeAll, expect, test } from 'vitest';
import { service, slice } from '../support/gateway/manifests.js';
import { previewTemplate } from '../support/gateway/previews.js';
import { echoFrom, statusFrom, usePreviews } from './support.js';

const world = usePreviews();
const API = '/.sluice/components/api/proxy';
let app;
let api;

beforeAll(async () => {
  const manifest = previewTemplate('proxy, api/proxy', 'two');
  const { endpoints, components } = manifest.spec.dataPlane;
  components.api = { endpoints: { proxy: { ...endpoints.proxy, servicePath: 'status.apiRef' } } };
  manifest.metadata.annotations['sluice.dev/preview-calls'] = 'proxy=api/proxy';
  await world.apply([manifest]);
  api = await world.workload({ name: 'api' });
  const edit = ({ objects, namespace }) =>
    objects.push(service('api', namespace), slice('api-0', namespace, 'api', api));
  app = await world.addSite({}, { template: 'two', status: { apiRef: 'api' }, edit });
});

async function openFrontEnd(user) {
  const page = await world.newPage();
  await page.goto((await world.link(app, user, { verb: 'proxy' })).url);
  return page;
}

const post = (page, url) =>
  page.evaluate(async (url) => (await fetch(url, { method: 'POST', body: 'one' })).status, url);

test('the page fetches from the API', async () => {
  expect(await statusFrom(await openFrontEnd(), `${API}/items?page=2`)).toBe(200);
  expect(api.requests.at(-1).url).toBe('/items?page=2');
});

test('the page posts to the API', async () => {
  expect(await post(await openFrontEnd(), `${API}/orders`)).toBe(200);
  expect(api.requests.at(-1)).toMatchObject({ method: 'POST', url: '/orders' });
});

test('the page opens a socket to the API', async () => {
  expect(await echoFrom(await openFrontEnd(), `${API}/live`)).toBe('hello');
  expect(api.requests.at(-1).url).toBe('/live');
});

test('a user who may only read cannot post to the API', async () => {
  const page = await openFrontEnd('reader');
  expect([await statusFrom(page, `${API}/items`), await post(page, `${API}/orders`)]).toEqual([200, 403]);
});

test('another origin cannot call the API by that path', async () => {
  const page = await openFrontEnd();
  const { origin } = new URL(page.url());
  await page.goto((await world.link(await world.addSite())).url);
  api.requests.length = 0;
  const options = { method: 'POST', mode: 'no-cors', credentials: 'include' };
  await page.evaluate(
    ([url, options]) => fetch(url, options).catch(() => {}),
    [`${origin}${API}/x`, options],
  );
  expect([await echoFrom(page, `${origin}${API}/live`), api.requests]).toEqual(['refused', []]);
});
