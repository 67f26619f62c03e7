import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { exampleKinds } from '../../support/cluster/examples.js';
import { instance, RULES } from '../../support/gateway/manifests.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { follow, head, open, openRaw, send } from '../../support/net/http.js';

const VIEW = '/apis/subresources.sluice.dev/v1alpha1/podviews/instances/proxy';
const PODS = `${VIEW}/api/v1/pods`;
const world = useFilesWorld({}, { ...RULES, owner: [{ resources: ['*'], verbs: ['*'] }] });

function labelled(name, labels, options) {
  const object = instance(name, 'none', options);
  object.metadata.labels = labels;
  return object;
}
const namesIn = ({ json }) => json.items.map(({ metadata }) => metadata.name);
const eventsIn = (lines) => lines.trim().split('\n').map(JSON.parse);
const versionNow = async () => (await world.send(`${PODS}?limit=1`)).json.metadata.resourceVersion;

test('discovery needs a known caller, and no right', async () => {
  const statusFor = async (token) => (await world.send(`${VIEW}/api/v1`, { token })).status;
  expect([await statusFor(world.tokens.nobody), await statusFor('bad-token-1')]).toEqual([200, 401]);
});

test('a right to get is none to list or watch', async () => {
  const refusalOf = async (query) =>
    (await world.send(PODS + query, { token: world.tokens.reader })).json.message;
  expect(await refusalOf('')).toContain('cannot list instances');
  expect(await refusalOf('?watch=True')).toContain('cannot watch instances');
});

test('the pages of a list are of one version, and hold each object once', async () => {
  const names = Array.from({ length: 250 }, (_, index) => `many-${100 + index}`);
  await world.apply(names.map((name) => labelled(name, { many: 'yes' })));
  const first = await world.send(`${PODS}?labelSelector=many&limit=130`);
  await world.remove(labelled(names[0]));
  const rest = await world.send(`${PODS}?labelSelector=many&continue=${first.json.metadata.continue}`);
  expect([namesIn(first), namesIn(rest)]).toEqual([names.slice(0, 130), names.slice(130)]);
});

test('an object whose Template is missing is still listed', async () => {
  await world.apply([labelled('orphan', {}, { template: 'absent' })]);
  expect(namesIn(await world.send(`${PODS}?fieldSelector=metadata.name=orphan`))).toEqual(['orphan']);
});

test('a watch gives what has changed since its version', async () => {
  const since = await versionNow();
  await world.apply([labelled('moving', { side: 'in' })]);
  const watch = follow(await world.open(`${PODS}?watch=1&labelSelector=side=in&resourceVersion=${since}`));
  await world.apply([labelled('moving', { side: 'out' })]);
  await world.apply([labelled('last', { side: 'in' })]);
  await expect.poll(() => watch.text).toMatch(/"last".*\n$/);
  expect(eventsIn(watch.text).map(({ type }) => type)).toEqual(['ADDED', 'DELETED', 'ADDED']);
  watch.stop();
});

test('a watch from an unknown version gets a 410 event', async () => {
  const { text } = await world.send(`${PODS}?watch=1&resourceVersion=1`);
  expect(eventsIn(text)).toMatchObject([{ type: 'ERROR', object: { code: 410 } }]);
});

test.each(['labelSelector=a%20b', 'fieldSelector=spec.nodeName=x', 'limit=-1', 'continue=x'])(
  '%s is a 400',
  async (query) => {
    expect((await world.send(`${PODS}?${query}`)).status).toBe(400);
  },
);

test('a watch counts against perCaller, until a drain ends it with an ERROR event', async () => {
  const gateway = await world.addGateway({ limits: { perCaller: 1 }, drainSeconds: 1 });
  const options = { token: world.tokens.owner };
  const watch = await open(gateway.url, `${PODS}?watch=1&labelSelector=none`, options);
  expect((await send(gateway.url, PODS, options)).status).toBe(429);
  gateway.child.kill('SIGTERM');
  expect(eventsIn(await text(watch))).toMatchObject([{ type: 'ERROR', object: { code: 503 } }]);
});

test('a huge list that its caller does not read is cut at the limit of buffered bytes', async () => {
  const members = Object.fromEntries(Array.from({ length: 1000 }, (_, index) => [`team-${index}`, {}]));
  const metadata = { name: 'wide', labels: { filler: 'x'.repeat(50_000) } };
  const status = { deployedNamespaces: members };
  await world.apply([
    { apiVersion: 'tenantoperator.stakater.com/v1alpha1', kind: 'TemplateGroupInstance', metadata, status },
  ]);
  const gateway = await world.addGateway({
    kinds: exampleKinds('stakater'),
    limits: { bufferedMiBPerCaller: 1 },
  });
  const socket = await openRaw(gateway.port);
  socket.pause().write(head('GET', PODS.replace('instances', 'templategroupinstances'), world.tokens.owner));
  await expect.poll(() => gateway.stdout).toMatch(/"outcome":"cut".*1 MiB of buffered bytes/);
  socket.destroy();
});
