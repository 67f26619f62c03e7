import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { openWebSocket, send } from '../net/http.js';
import { scratch } from '../processes.js';
import { template } from './manifests.js';

export const LINKS = '/apis/subresources.sluice.dev/v1alpha1/previewlinks';
export const NAVIGATION = {
  'Sec-Fetch-Site': 'none',
  'Sec-Fetch-Mode': 'navigate',
  'Sec-Fetch-Dest': 'document',
};

export function keyFile(file = join(scratch(), 'preview.key')) {
  writeFileSync(file, randomBytes(32));
  return file;
}

export const previewSettings = (more) => ({ url: 'https://*.previews.test', keyFiles: [keyFile()], ...more });

export function previewTemplate(verbs = 'proxy', name = 'app') {
  const manifest = template(name);
  manifest.metadata.annotations['sluice.dev/preview-verbs'] = verbs;
  return manifest;
}

/** What a browser does, over plain sockets: each request names the preview's host, and goes to `gateway`. */
export function visit(gateway, url, { headers, ...options } = {}) {
  const { host, origin } = new URL(url);
  return send(gateway.url, url.slice(origin.length), { ...options, headers: { Host: host, ...headers } });
}

export async function makeLink(world, spec, { gateway = world.gateway, token = world.tokens.owner } = {}) {
  const answer = await send(gateway.url, LINKS, { method: 'POST', body: { spec }, token });
  if (answer.status !== 201) throw new Error(`no link: ${answer.text}`);
  return answer.json.status;
}

/** Opens a link, and gives the means to use its session. */
export async function signIn(gateway, { url, origin }) {
  const opened = await visit(gateway, url, { headers: NAVIGATION });
  const cookie = opened.headers['set-cookie'][0].split(';')[0];
  return {
    origin,
    cookie,
    opened,
    send: (path = '/', { headers, at = gateway, ...options } = {}) =>
      visit(at, origin + path, { ...options, headers: { Cookie: cookie, ...headers } }),
    openWebSocket: (headers = { Origin: origin }) =>
      openWebSocket(gateway.url, '/', {
        headers: { Host: new URL(origin).host, Cookie: cookie, ...headers },
      }),
  };
}
