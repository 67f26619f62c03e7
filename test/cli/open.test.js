import { once } from 'node:events';
import { chmodSync, existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { runSluice, scratch, write } from '../support/processes.js';

const API = '/apis/subresources.sluice.dev/v1alpha1';
const ORIGIN = 'https://shop.previews.example';
const LINK = `${ORIGIN}/.sluice/open?ticket=a&b=$(c);d`;

/** Runs the command against a server that answers with `url`, and with a stand-in for the browser's opener. */
async function open(args, { url = LINK, opener = 'printf "%s\\n" "$@" > "$OPENED"' } = {}) {
  const requests = [];
  const server = createServer(async (request, response) => {
    requests.push({ method: request.method, path: request.url, spec: (await json(request)).spec });
    response.writeHead(201).end(JSON.stringify({ status: { url } }));
  }).listen(0, '127.0.0.1');
  onTestFinished(() => server.close());
  await once(server, 'listening');

  const folder = scratch();
  for (const name of opener ? ['xdg-open', 'open'] : [])
    chmodSync(write(folder, name, `#!/bin/sh\n${opener}\n`), 0o755);
  const OPENED = join(folder, 'opened');
  const env = {
    PATH: folder,
    OPENED,
    SLUICE_SERVER: `http://127.0.0.1:${server.address().port}`,
    SLUICE_TOKEN: 't',
  };
  const result = await runSluice(['open', ...args], { env });
  return { ...result, requests, opened: existsSync(OPENED) && readFileSync(OPENED, 'utf8') };
}

test('the browser gets the link as one argument, and the terminal does not show it', async () => {
  expect(await open(['shop'])).toMatchObject({
    code: 0,
    opened: `${LINK}\n`,
    stdout: `Opened ${ORIGIN} in your browser\n`,
  });
});

test('--print prints only the link, and starts no browser', async () => {
  expect(await open(['shop', '--print'])).toMatchObject({
    code: 0,
    opened: false,
    stdout: `${LINK}\n`,
    stderr: '',
  });
});

test('a share link is printed too', async () => {
  expect(await open(['shop', '--share', '2d'])).toMatchObject({ opened: `${LINK}\n`, stdout: `${LINK}\n` });
});

test('every flag reaches the request', async () => {
  const flags = '-n team-a --workspace w -c web --verb ui --path /cart?a=1 --share 1d1h30m5s --print';
  const spec = {
    resource: 'apps',
    name: 'shop',
    component: 'web',
    verb: 'ui',
    path: '/cart?a=1',
    shareSeconds: 91_805,
  };
  expect((await open(['apps/shop', ...flags.split(' ')])).requests).toEqual([
    { method: 'POST', path: `/clusters/w${API}/namespaces/team-a/previewlinks`, spec },
  ]);
});

test.each([
  ['is missing', null],
  ['fails', 'exit 3'],
])('the link is printed if the opener %s', async (_title, opener) => {
  expect(await open(['shop'], { opener })).toMatchObject({
    code: 0,
    stdout: `${LINK}\n`,
    stderr: expect.stringContaining('no browser'),
  });
});

test.each(['file:///app.desktop', '--help'])('%s from a server is not opened', async (url) => {
  expect(await open(['shop'], { url })).toMatchObject({
    code: 1,
    opened: false,
    stderr: 'error: the answer holds no http or https link\n',
  });
});

test.each(['30', '0s'])('--share %s is refused, with examples', async (duration) => {
  expect(await open(['shop', '--share', duration])).toMatchObject({
    code: 1,
    requests: [],
    stderr: expect.stringContaining('such as 90s'),
  });
});
