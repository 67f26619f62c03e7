import { describe, expect, test } from 'vitest';
import { previewTemplate } from '../support/gateway/previews.js';
import { freePort } from '../support/processes.js';
import { heading, usePreviews } from './support.js';

const world = usePreviews({ previews: { maxShareSeconds: 600 } });
const FORM = '<form method="post" action="/save"><input name="note"><button>Save</button></form>';
const words = (page) => page.locator('main').innerText();

/** Takes the app's Pod out of its Service, and gives the function that puts it back. */
async function takeDown({ objects }) {
  const slice = objects.at(-1);
  await world.apply([{ ...slice, endpoints: [] }]);
  return () => world.apply([slice]);
}

describe('the page of an app that is down', () => {
  test.each(['/cart?item=1', '/cart#totals'])('retries at %s, and then shows the app', async (path) => {
    const app = await world.addSite();
    const bringBack = await takeDown(app);
    const page = await world.newPage();
    const { url, origin } = await world.link(app, 'owner', { path });
    expect((await page.goto(url)).status()).toBe(503);
    await page.waitForResponse((response) => response.status() === 503);

    await bringBack();
    await page.getByRole('heading', { name: app.name, exact: true }).waitFor();
    expect(page.url()).toBe(origin + path);
  });

  test('stops retrying after five minutes, and says so', async () => {
    const app = await world.addSite();
    await takeDown(app);
    const page = await world.newPage();
    // Each load is 100 s after the last.
    await page.addInitScript(() => {
      const loads = Number(localStorage.loads ?? 0) + 1;
      localStorage.loads = loads;
      Date.now = () => loads * 100_000;
      const later = setTimeout;
      window.setTimeout = (task) => later(task);
    });
    await page.goto((await world.link(app)).url, { waitUntil: 'commit' });
    await page.getByText('has stopped trying').waitFor();
    expect(await page.evaluate(() => localStorage.loads)).toBe('4');
  });

  test('says that it may have crashed, with a command that shows its log', async () => {
    const crash = ['sh', '-c', 'echo "cannot find module"; exit 1'];
    const manifest = previewTemplate('proxy', 'crashing');
    manifest.spec.dataPlane.endpoints.proxy.port = 'tcp';
    await world.apply([manifest]);
    const tcpPort = await freePort();
    const app = await world.addAgent(crash, { template: 'crashing', tcpPort });
    const page = await world.visit(app);
    await page.getByText('may have crashed').waitFor();

    const [, ...args] = (await page.getByText(/^sluice logs /).textContent()).split(' ');
    await expect.poll(async () => (await world.sluice(...args)).stdout).toContain('cannot find module');
  });
});

describe('a form', () => {
  async function post(app, meanwhile) {
    const page = await world.visit(app);
    await page.locator('input').fill('a long letter');
    await meanwhile?.();
    await page.locator('button').click();
    await page.waitForURL('**/save');
    return page;
  }

  test.each([
    ['has no Pod', takeDown],
    ['does not listen', (app) => app.workload.stop()],
  ])('for an app that %s is said not to have been sent', async (_state, stop) => {
    const app = await world.addSite({ '/': () => FORM });
    const page = await post(app, () => stop(app));
    expect(await heading(page)).toBe('The form was not sent');
  });

  test('that was not sent is not retried, and a reload sends it', async () => {
    const app = await world.addSite({
      '/': () => FORM,
      '/save': (_request, _response, body) => `<h1>${body}</h1>`,
    });
    let bringBack;
    const page = await post(app, async () => (bringBack = await takeDown(app)));
    expect(await page.content()).not.toMatch(/<script|http-equiv/);

    await bringBack();
    await page.reload();
    expect(await heading(page)).toBe('note=a+long+letter');
  });

  test('that the app took and did not answer is not said to be unsent', async () => {
    const app = await world.addSite({ '/': () => FORM, '/save': (request) => void request.socket.destroy() });
    expect(await heading(await post(app))).toBe('The form may have been sent');
  });

  test('from another site is said to be refused for that', async () => {
    const page = await world.visit(await world.addSite());
    const { origin } = new URL(page.url());
    const other = await world.addSite({ '/': () => FORM.replace('/save', `${origin}/save`) });
    await page.goto((await world.link(other)).url);
    await page.locator('button').click();
    await page.waitForURL(`${origin}/save`);
    expect(await heading(page)).toBe('A form from another site was refused');
    expect(await words(page)).not.toContain('for access');
  });
});

test('a share link’s visitor is not told why the object is blocked', async () => {
  const app = await world.addSite();
  const page = await world.newPage();
  await page.goto((await world.link(app, 'owner', { shareSeconds: 600 })).url);
  app.objects[0].metadata.annotations = { 'sluice.dev/blocked': 'unpaid bills' };
  await world.apply(app.objects);
  expect((await page.reload()).status()).toBe(403);
  expect(await words(page)).not.toMatch(/unpaid|blocked/);
});
