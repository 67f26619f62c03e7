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

const previews = previewSettings({ maxShareSeconds: 600 });
const world = useFilesWorld({ previews, recheckSeconds: 600 }, { ...RULES, other: RULES.owner });
const navigate = ({ url }, headers) => visit(world.gateway, url, { headers: { ...NAVIGATION, ...headers } });
const signOut = (session) => session.send('/.sluice/sign-out', { method: 'POST' });
const statusOf = async (session) => (await session.send()).status;
const newSession = async () => signIn(world.gateway, await makeLink(world, { name }));
let name;
const newShare = (shareSeconds) => makeLink(world, { name, shareSeconds });

beforeAll(async () => {
  await world.apply([previewTemplate()]);
  ({ name } = await world.add());
});

describe('a link', () => {
  test('signs in one browser, once', async () => {
    const link = await makeLink(world, { name });
    expect([(await navigate(link)).status, (await navigate(link)).status]).toEqual([302, 401]);
  });

  test('signs in one of several browsers that open it at once', async () => {
    const link = await makeLink(world, { name });
    const answers = await Promise.all(Array.from({ length: 10 }, () => navigate(link)));
    expect(answers.filter(({ headers }) => headers['set-cookie'])).toHaveLength(1);
  });

  test.each([[{}], [{ Accept: 'text/html' }], [{ 'Sec-Fetch-Mode': 'cors' }]])(
    'that is fetched with %j gives no cookie, and is not used up',
    async (headers) => {
      const link = await makeLink(world, { name });
      const fetched = await visit(world.gateway, link.url, { headers });
      expect([fetched.headers['set-cookie'], (await navigate(link)).status]).toEqual([undefined, 302]);
    },
  );

  test('is not used up by the question about switching users', async () => {
    const { cookie } = await newSession();
    const link = await makeLink(world, { name }, { token: world.tokens.other });
    const asked = await navigate(link, { Cookie: cookie });
    expect([asked.text, (await navigate(link)).status]).toEqual([expect.stringContaining('Switch'), 302]);
  });

  test('that is used leads its own browser to the app', async () => {
    const link = await makeLink(world, { name, path: '/cart' });
    const { cookie, origin } = await signIn(world.gateway, link);
    expect((await navigate(link, { Cookie: cookie })).headers.location).toBe(`${origin}/cart`);
  });
});

describe('signing out', () => {
  test('ends a copy of the cookie', async () => {
    const session = await newSession();
    expect([(await signOut(session)).status, await statusOf(session)]).toEqual([200, 401]);
  });

  test("closes the session's sockets", async () => {
    const session = await newSession();
    const socket = await session.openWebSocket();
    await signOut(session);
    await expect(socket.closed).resolves.toBeDefined();
  });

  test("leaves the user's other browser signed in", async () => {
    const [first, second] = [await newSession(), await newSession()];
    await signOut(first);
    expect(await statusOf(second)).toBe(200);
  });

  test("ends the same browser's earlier cookie", async () => {
    const earlier = await newSession();
    const again = await navigate(await makeLink(world, { name }), { Cookie: earlier.cookie });
    const Cookie = again.headers['set-cookie'][0].split(';')[0];
    await earlier.send('/.sluice/sign-out', { method: 'POST', headers: { Cookie } });
    expect(await statusOf(earlier)).toBe(401);
  });

  test('does not keep a browser that still has the cookie from signing in again', async () => {
    const session = await newSession();
    await signOut(session);
    const again = await navigate(await makeLink(world, { name }), { Cookie: session.cookie });
    const Cookie = again.headers['set-cookie'][0].split(';')[0];
    expect((await session.send('/', { headers: { Cookie } })).status).toBe(200);
  });
});

describe("a share link's visitor who signs out", () => {
  test('leaves the other visitors signed in', async () => {
    const link = await newShare(400);
    const [first, second] = [await signIn(world.gateway, link), await signIn(world.gateway, link)];
    await signOut(first);
    expect([await statusOf(first), await statusOf(second)]).toEqual([401, 200]);
  });

  describe('300 times', () => {
    let link;
    let sessions;

    beforeAll(async () => {
      link = await newShare(500);
      sessions = {
        ofLink: await signIn(world.gateway, link),
        ofOtherLink: await signIn(world.gateway, await newShare(600)),
        ofMaker: await newSession(),
      };
      for (let count = 0; count < 300; count++) await signOut(await signIn(world.gateway, link));
    });

    test("ends that link's sessions, and no others", async () => {
      expect(await Promise.all(Object.values(sessions).map(statusOf))).toEqual([401, 200, 200]);
    });

    test('leaves the link working for a browser with an old cookie', async () => {
      const again = await navigate(link, { Cookie: sessions.ofLink.cookie });
      const Cookie = again.headers['set-cookie'][0].split(';')[0];
      expect((await sessions.ofLink.send('/', { headers: { Cookie } })).status).toBe(200);
    });
  });
});
