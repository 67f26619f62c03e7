import { beforeAll, expect, test } from 'vitest';
import { execIn, RUN } from '../../support/agent/exec.js';
import { template } from '../../support/gateway/manifests.js';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { podPath, sessionsIn, shellTemplate } from '../../support/gateway/sessions.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';

const world = useFilesWorld();
const { exec } = execIn(world);
const pick = (id) => ({ headers: { 'Sluice-Replica': id } });
const replicasOf = async (app) => (await world.send(app.at(''))).json.components.main.replicas;

let app;
let ids;
let backends;
beforeAll(async () => {
  await world.apply([shellTemplate()]);
  backends = [await world.workload(), await world.workload()];
  for (const [index, backend] of backends.entries()) {
    backend.handle = (request, response) =>
      response.end(request.url === '/exec' ? `{"state":"succeeded","stdout":"${index}"}` : `${index}`);
    backend.handleUpgrade = (_request, socket) => socket.destroy();
  }
  app = await world.add({ backends, template: 'shell' });
  ids = await replicasOf(app);
});

test('the index lists an opaque id for each replica', () => {
  expect([...new Set(ids)]).toEqual(Array(2).fill(expect.stringMatching(/^[0-9a-f]{10}$/)));
});

test('another gateway lists the same ids', async () => {
  const { url } = await world.addGateway();
  const index = await fetch(url + app.at(''), { headers: { Authorization: `Bearer ${world.tokens.owner}` } });
  expect((await index.json()).components.main.replicas).toEqual(ids);
});

test.each(['/proxy', '/components/main/log'])('Sluice-Replica picks the replica for %s', async (verb) => {
  let answers = '';
  for (const index of [1, 1, 0, 0]) answers += (await world.send(app.at(verb), pick(ids[index]))).text;
  expect(answers).toBe('1100');
});

test('it picks the replica for bounded exec', async () => {
  expect((await exec(app, RUN, pick(ids[1]))).json.stdout).toBe('1');
});

test('bounded exec without it says how to pick', async () => {
  expectRefusal(await exec(app, RUN), 409, 'confine', /Sluice-Replica/);
});

test.each(['restart', 'sync'])('%s without it is a 409 that lists the replicas', async (verb) => {
  const answer = await world.send(app.at(`/components/main/${verb}`), { method: 'POST' });
  expectRefusal(answer, 409, 'confine', ids.join(', '));
});

test('env without it is a 409 that lists the replicas', async () => {
  const withEnv = template('with-env');
  const { endpoints } = withEnv.spec.dataPlane.components.main;
  endpoints.env = { ...endpoints.restart, upstreamPath: '/env' };
  await world.apply([withEnv]);
  const other = await world.add({ backends, template: 'with-env' });
  const answer = await world.send(other.at('/components/main/env'), { method: 'POST' });
  expectRefusal(answer, 409, 'confine', (await replicasOf(other)).join(', '));
});

test('restart needs a choice though only one replica is ready', async () => {
  const edit = ({ slice }) => (slice.endpoints[0].conditions = { ready: false });
  const other = await world.add({ backends, edit });
  expect((await world.send(other.at('/components/main/restart'), { method: 'POST' })).status).toBe(409);
});

test('restart goes to the replica that is picked', async () => {
  const answer = await world.send(app.at('/components/main/restart'), { method: 'POST', ...pick(ids[1]) });
  expect(answer.text).toBe('1');
});

test('a replica that was picked is named, with no Warning', async () => {
  const { headers } = await world.send(app.at('/log'), pick(ids[1]));
  expect([headers['sluice-replica'], headers.warning]).toEqual([ids[1], undefined]);
});

test.each([
  ['the log', () => app.at('/components/main/log')],
  ['the Pod view', () => podPath(app, '/log')],
])('%s keeps to the oldest, and says so', async (_name, path) => {
  const warning = expect.stringContaining(`2 replicas, and this is only one of them, ${ids[0]}`);
  const answers = [await world.send(path()), await world.send(path())];
  expect(answers).toMatchObject(Array(2).fill({ text: '0', headers: { warning } }));
});

test('the log says that there are others, though they are not ready', async () => {
  const edit = ({ slice }) => (slice.endpoints[0].conditions = { ready: false });
  const { headers } = await world.send((await world.add({ backends, edit })).at('/components/main/log'));
  expect(headers.warning).toContain('there are 2 replicas');
});

test('interactive exec keeps to the oldest', async () => {
  for (const _ of [1, 2])
    await (await sessionsIn(world).open(app.at('/components/main/exec?command=sh'))).closed;
  const sessions = backends.map(({ requests }) => requests.filter(({ headers }) => headers.upgrade).length);
  expect(sessions).toEqual([2, 0]);
});

test('other verbs still take turns', async () => {
  const answers = [await world.send(app.at('/proxy')), await world.send(app.at('/proxy'))];
  expect(answers.map(({ text }) => text).sort()).toEqual(['0', '1']);
});

test('the id of another instance’s replica is a 404 that lists this one’s', async () => {
  const [other] = await replicasOf(await world.add());
  expectRefusal(await world.send(app.at('/proxy'), pick(other)), 404, 'confine', ids.join(', '));
});

test('what is no id is a 400', async () => {
  expectRefusal(await world.send(app.at('/proxy'), pick('pod-1')), 400, 'parse', /Sluice-Replica/);
});

test('an instance with no Service still has an index', async () => {
  const { status, json } = await world.send((await world.add({ status: { serviceRef: undefined } })).at(''));
  expect([status, json.components.main.replicas]).toEqual([200, undefined]);
});
