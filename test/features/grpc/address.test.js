import { beforeEach, describe, expect, test } from 'vitest';
import { makeLink, previewSettings, previewTemplate, signIn } from '../../support/gateway/previews.js';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { startLocalProxy } from '../../support/local-proxy.js';

const API = '/apis/subresources.sluice.dev/v1alpha1';
const world = useFilesWorld({ previews: previewSettings() });
let app;
beforeEach(async () => {
  app = await world.add();
});

const at = (address) => ({ headers: { 'Sluice-Address': address } });

test.each([
  ['a data-plane address', () => app.at('/api'), '/v1/a/b?x=1'],
  ['one that ends in a slash', () => app.at('/api/'), '/v1/a/b?x=1'],
  ['a component', () => app.at('/components/main/process'), '/status/a/b?x=1'],
  ['an API address', () => `${API}/instances/${app.name}/process?component=main`, '/status/a/b?x=1'],
])('with %s, the path is the tail', async (_name, address, url) => {
  expect((await world.send('/a/b?x=1', at(address()))).json.url).toBe(url);
});

test.each([
  ['has no verb', () => app.at('')],
  ['has a tail', () => app.at('/api/more')],
  ['has a query', () => app.at('/api?x=1')],
  ['is a URL', () => `http://gateway${app.at('/api')}`],
  ['is repeated', () => [app.at('/api'), app.at('/log')]],
])('an address that %s is a 400', async (_name, address) => {
  expectRefusal(await world.send('/a', at(address())), 400, 'parse', /Sluice-Address/);
});

test.each(['/../sync', '/%2e%2e/sync'])('the path %s cannot leave the verb', async (path) => {
  expectRefusal(await world.send(path, at(app.at('/api'))), 400, 'parse', /segment/);
});

test.each([
  ['/v1/login?next=1', '/login?next=1'],
  ['/v1//elsewhere.test', '/elsewhere.test'],
  ['https://elsewhere.test/v1/a', 'https://elsewhere.test/v1/a'],
])('a redirect to %s becomes %s', async (sent, mapped) => {
  app.workload.handle = (_request, response) => response.writeHead(302, { Location: sent }).end();
  expect((await world.send('/a', at(app.at('/api')))).headers.location).toBe(mapped);
});

describe('the header does not count', () => {
  let other;
  beforeEach(async () => {
    other = await world.add();
  });

  test('on a preview', async () => {
    await world.apply([previewTemplate()]);
    const session = await signIn(world.gateway, await makeLink(world, { name: app.name }));
    const headers = { ...at(other.at('/proxy')).headers, Authorization: `Bearer ${world.tokens.owner}` };
    expect((await session.send('/', { headers })).json.name).toBe(app.name);
  });

  test('through sluice proxy', async () => {
    const proxy = await startLocalProxy(world, [app.name]);
    expect((await proxy.send('/', at(other.at('/proxy')))).json.name).toBe(app.name);
  });
});
