import { expect, test } from 'vitest';
import { makeLink, previewSettings, previewTemplate, signIn } from '../../support/gateway/previews.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';

const world = useFilesWorld({ previews: previewSettings() });
const ANNOTATION = 'sluice.dev/preview-host';

async function open({ onTemplate, onObject, verb = 'proxy', ...options }) {
  const template = world.uniqueName();
  const manifest = previewTemplate(verb, template);
  manifest.metadata.annotations[ANNOTATION] = onTemplate;
  await world.apply([manifest]);
  const edit = ({ instance }) => (instance.metadata.annotations = { [ANNOTATION]: onObject });
  const app = await world.add({ template, edit, ...options });
  const session = await signIn(world.gateway, await makeLink(world, { name: app.name }));
  const hosts = { public: new URL(session.origin).host, endpoint: `127.0.0.1:${app.workload.port}` };
  return { app, session, hosts };
}

test.each([
  ['public', undefined, 'public'],
  [undefined, 'public', 'public'],
  ['public', 'endpoint', 'endpoint'],
])('with %s on the Template and %s on the object, Host is the %s one', async (onTemplate, onObject, host) => {
  const { session, hosts } = await open({ onTemplate, onObject });
  expect((await session.send()).json.headers.host).toBe(hosts[host]);
});

test("a call with a token still has the endpoint's Host", async () => {
  const { app, session, hosts } = await open({ onTemplate: 'public' });
  await session.send();
  expect((await world.send(app.at('/proxy/'))).json.headers.host).toBe(hosts.endpoint);
});

test('a request that moves on from a dead Pod keeps the public Host', async () => {
  const backends = [await world.workload(), await world.workload()];
  const { session, hosts } = await open({ onObject: 'public', backends });
  await backends[0].stop();
  for (let turn = 0; turn < 4; turn++) expect((await session.send()).json.headers.host).toBe(hosts.public);
});

test("a Location under the public Host gets the preview's scheme, and loses the upstream path", async () => {
  const { app, session } = await open({ onObject: 'public', verb: 'api' });
  app.workload.handle = ({ headers }, response) =>
    response.writeHead(307, { Location: `http://${headers.host}/v1/items/` }).end();
  expect((await session.send('/items')).headers.location).toBe(`${session.origin}/items/`);
});

test('a misspelt value is refused, and named', async () => {
  await expect(open({ onObject: 'Public' })).rejects.toThrow(`${ANNOTATION} of the object must be`);
});
