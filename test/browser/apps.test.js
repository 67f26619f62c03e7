import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { previewTemplate } from '../support/gateway/previews.js';
import { freePort, ROOT, scratch, startSluice, write } from '../support/processes.js';
import { echoFrom, heading, usePreviews } from './support.js';

const world = usePreviews();

test('a Vite dev server opens from sluice open, and shows a synced edit with no reload', async () => {
  const manifest = previewTemplate('proxy', 'vite');
  const { endpoints, components } = manifest.spec.dataPlane;
  endpoints.proxy.port = 'tcp';
  components.main.endpoints.sync.methods = ['GET', 'POST'];
  await world.apply([manifest]);

  const project = scratch();
  const script = (words) =>
    `document.querySelector('h1').textContent = '${words}'; import.meta.hot.accept();`;
  write(project, 'index.html', '<h1></h1><script type="module" src="/main.js"></script>');
  write(project, 'main.js', script('before'));

  const port = await freePort();
  const vite = [join(ROOT, 'node_modules/vite/bin/vite.js'), '--host', '127.0.0.1', '--port', `${port}`];
  // A Vite that sees index.html arrive tells the first page that connects to reload.
  const onceSynced = [
    'sh',
    '-c',
    'until [ -e index.html ] && [ -e main.js ]; do sleep 0.1; done; exec "$@"',
    'sh',
  ];
  const app = await world.addAgent([...onceSynced, process.execPath, ...vite], {
    template: 'vite',
    tcpPort: port,
  });
  const sync = startSluice(['sync', project, app.name, '--watch'], world.env());
  onTestFinished(() => sync.stop());
  await sync.waitFor(/2 changed/);
  await expect.poll(async () => (await app.workload.get('/logs')).text, { timeout: 30_000 }).toMatch('ready');

  const page = await world.newPage();
  const { stdout } = await world.sluice('open', app.name, '--print');
  const connected = page.waitForEvent('console', (message) => message.text() === '[vite] connected.');
  await page.goto(stdout.trim());
  await Promise.all([connected, page.getByText('before').waitFor()]);
  await page.evaluate(() => (window.isFirstLoad = true));

  write(project, 'main.js', script('after'));
  await page.getByText('after').waitFor();
  expect(await page.evaluate(() => window.isFirstLoad)).toBe(true);
});

test('an app’s own sign-in works: a form, a cookie and a redirect', async () => {
  const app = await world.addSite({
    '/': () => '<form method="post" action="/sign-in"><input name="user"><button>Sign in</button></form>',
    '/sign-in': (request, response, body) => {
      // As an app that knows only the address it listens on.
      const { host } = request.headers;
      response.setHeader('Set-Cookie', `${body}; Domain=${host.split(':')[0]}; HttpOnly`);
      response.writeHead(303, { Location: `http://${host}/account` });
    },
    '/account': (request) => `<h1>${request.headers.cookie}</h1>`,
  });
  const page = await world.visit(app);
  const { origin } = new URL(page.url());
  await page.locator('input').fill('ada');
  await page.locator('button').click();
  await page.waitForURL(`${origin}/account`);
  expect(await heading(page)).toBe('user=ada');
});

test('an app’s WebSocket works', async () => {
  const page = await world.visit(await world.addSite());
  expect(await echoFrom(page, '/live')).toBe('hello');
});

test('an app that goes by Host takes its own forms and sockets, with sluice.dev/preview-host', async () => {
  const isOwn = ({ headers }) => new URL(headers.origin).host === headers.host;
  const routes = {
    '/': () => '<form method="post" action="/save"><button>Save</button></form>',
    '/save': (request) => `<h1>${isOwn(request)}</h1>`,
  };
  const edit = ({ instance }) => (instance.metadata.annotations = { 'sluice.dev/preview-host': 'public' });
  const app = await world.addSite(routes, { edit });
  const page = await world.visit(app);
  await page.locator('button').click();
  await page.waitForURL('**/save');
  await echoFrom(page, '/live');
  const handshake = app.workload.requests.find(({ url }) => url === '/live');
  expect([await heading(page), isOwn(handshake)]).toEqual(['true', true]);
});

test('a redirect to localhost at the app’s port stays in the preview', async () => {
  const app = await world.addSite({
    '/old': ({ socket }, response) =>
      void response.writeHead(302, { Location: `http://localhost:${socket.localPort}/new` }),
  });
  const page = await world.visit(app);
  const { origin } = new URL(page.url());
  await page.goto(`${origin}/old`);
  expect(page.url()).toBe(`${origin}/new`);
});
