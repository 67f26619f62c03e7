import { copyFileSync, writeFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import {
  keyFile,
  makeLink,
  NAVIGATION,
  previewSettings,
  previewTemplate,
  signIn,
  visit,
} from '../../support/gateway/previews.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { openWebSocket } from '../../support/net/http.js';
import { until } from '../../support/processes.js';

const previews = previewSettings();
const world = useFilesWorld({ previews, recheckSeconds: 0.3, records: { reads: true } });
const ticketOf = ({ url }) => new URL(url).searchParams.get('ticket');
const withoutId = ({ status, text }) => [status, text.replace(/[0-9a-f-]{36}/g, '')];
const newSession = async () => signIn(world.gateway, await makeLink(world, { name: app.name }));
let app;
let link;
let session;
let other;
let replica;

beforeAll(async () => {
  await world.apply([previewTemplate()]);
  app = await world.add();
  link = await makeLink(world, { name: app.name });
  session = await signIn(world.gateway, link);
  other = await makeLink(world, { name: (await world.add()).name });
  const more = {
    signInUrl: 'https://portal.test/open?x=1',
    frameAncestors: ['https://portal.test'],
  };
  replica = await world.addGateway({ previews: { ...previews, ...more } });
});

test('the cookie is for this host alone, and hidden from scripts', () => {
  expect(session.opened.headers['set-cookie'][0]).toMatch(
    /^__Host-sluice-preview=[\w-]+; Path=\/; Max-Age=3600; Secure; HttpOnly; SameSite=Lax;/,
  );
});

test('with frameAncestors, the cookie is partitioned', async () => {
  const { opened } = await signIn(replica, link);
  expect(opened.headers['set-cookie'][0]).toContain('SameSite=None; Partitioned');
});

test('another replica accepts the cookie', async () => {
  expect((await session.send('/', { at: replica })).status).toBe(200);
});

test('a stranger gets the same page from a known host and an unknown one', async () => {
  const [known, unknown] = await Promise.all(
    [link.origin, 'https://nothing.previews.test'].map((origin) =>
      visit(world.gateway, `${origin}/`, { headers: NAVIGATION }),
    ),
  );
  expect([known.status, known.headers['content-type']]).toEqual([401, 'text/html; charset=utf-8']);
  expect(withoutId(known)).toEqual(withoutId(unknown));
});

test('a token signs no one in, and reaches no API address', async () => {
  const answer = await visit(world.gateway, link.origin + app.at('/status'), { token: world.tokens.owner });
  expect(answer.json).toMatchObject({ kind: 'Status', code: 401 });
});

test('an API address does not accept the cookie', async () => {
  const answer = await world.send(app.at('/proxy/'), {
    token: undefined,
    headers: { Cookie: session.cookie },
  });
  expect(answer.status).toBe(401);
});

test('a cookie with any one character changed is refused', async () => {
  const statuses = new Set();
  for (let index = session.cookie.length - 1; index > session.cookie.indexOf('='); index -= 7) {
    const changed = session.cookie[index] === 'A' ? 'B' : 'A';
    const cookie = session.cookie.slice(0, index) + changed + session.cookie.slice(index + 1);
    statuses.add((await session.send('/', { headers: { Cookie: cookie } })).status);
  }
  expect([...statuses]).toEqual([401]);
});

test.each([
  ['a cookie on another origin', () => [`${other.origin}/`, session.cookie]],
  ['a ticket on another origin', () => [`${other.origin}/.sluice/open?ticket=${ticketOf(link)}`]],
  ['an altered ticket', () => [`${link.url}A`]],
  ['a ticket as a cookie', () => [`${link.origin}/`, `__Host-sluice-preview=${ticketOf(link)}`]],
  ['a cookie as a ticket', () => [`${link.origin}/.sluice/open?ticket=${session.cookie.split('=')[1]}`]],
])('%s is refused', async (_what, request) => {
  const [url, cookie = 'a=b'] = request();
  expect((await visit(world.gateway, url, { headers: { Cookie: cookie } })).status).toBe(401);
});

test.each([
  ['re-creating the object', (metadata) => (metadata.uid = 'another')],
  ['a new epoch', (metadata) => (metadata.annotations = { 'sluice.dev/preview-epoch': '2' })],
])('%s ends its links, sessions and sockets', async (_what, change) => {
  const { name, objects } = await world.add();
  const old = await makeLink(world, { name });
  const signedIn = await signIn(world.gateway, old);
  const socket = await signedIn.openWebSocket();
  change(objects[0].metadata);
  await world.apply(objects);
  await socket.closed;
  expect([(await visit(world.gateway, old.url)).status, (await signedIn.send()).status]).toEqual([401, 401]);
});

test('with signInUrl, a navigation goes there with the wanted URL', async () => {
  const { headers } = await visit(replica, `${link.origin}/a?b=c&d`, { headers: NAVIGATION });
  expect(headers.location).toBe(
    `https://portal.test/open?x=1&rd=${encodeURIComponent(`${link.origin}/a?b=c&d`)}`,
  );
});

test('signInUrl is never sent a ticket', async () => {
  const { headers } = await visit(replica, `${link.url}A`, { headers: NAVIGATION });
  expect(new URL(headers.location).searchParams.get('rd')).toBe(`${link.origin}/`);
});

test.each([
  ['none', true],
  ['same-origin', true],
  ['same-site', false],
  ['cross-site', false],
])('whether a %s visit signs out: %s', async (site, signsOut) => {
  const { headers } = await (await newSession()).send('/.sluice/sign-out', {
    headers: { ...NAVIGATION, 'Sec-Fetch-Site': site },
  });
  expect(/Max-Age=0;/.test(headers['set-cookie'])).toBe(signsOut);
});

test('the button signs out in a browser that sends no Sec-Fetch-Site', async () => {
  const { headers } = await (await newSession()).send('/.sluice/sign-out', {
    method: 'POST',
    headers: { Origin: link.origin },
  });
  expect(`${headers['set-cookie']}`).toContain('Max-Age=0;');
});

test("a refusal at a link's address gives the app no handle on its window", async () => {
  const { headers } = await visit(world.gateway, `${link.url}A`, { headers: NAVIGATION });
  expect(headers['cross-origin-opener-policy']).toBe('same-origin');
});

test('a link does not retry, which would skip the question about switching', async () => {
  const at = await world.addGateway({ limits: { perCaller: 1 } });
  const held = await openWebSocket(at.url, '/', {
    headers: { Host: new URL(link.origin).host, Origin: link.origin, Cookie: session.cookie },
  });
  const retries = async (site) => {
    const { status, text } = await visit(at, link.url, {
      headers: { ...NAVIGATION, 'Sec-Fetch-Site': site },
    });
    return [status, text.includes('"refresh"')];
  };
  expect([await retries('none'), await retries('same-site')]).toEqual([
    [429, false],
    [429, false],
  ]);
  held.terminate();
});

test('an old key opens until it is removed', async () => {
  const keyFiles = [keyFile(), keyFile()];
  copyFileSync(previews.keyFiles[0], keyFiles[1]);
  const at = await world.addGateway({ previews: { ...previews, keyFiles } });
  expect((await session.send('/', { at })).status).toBe(200);
  keyFile(keyFiles[1]);
  await until(async () => (await session.send('/', { at })).status === 401);
});

test('a short key stops the start, and is named', async () => {
  const keyFiles = [keyFile()];
  writeFileSync(keyFiles[0], 'short');
  await expect(world.addGateway({ previews: { ...previews, keyFiles } })).rejects.toThrow(
    'previews.keyFiles[0]',
  );
});

test('no log holds a ticket or a cookie', () => {
  const logs = world.gateways.map(({ stdout, stderr }) => stdout + stderr).join();
  expect(logs).toContain('"type":"preview"');
  for (const secret of [ticketOf(link), session.cookie.split('=')[1]])
    expect(logs).not.toContain(secret.slice(0, 20));
});
