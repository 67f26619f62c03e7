import { beforeAll, describe, expect, test } from 'vitest';
import { SERVICE_PORTS, service, slice, template } from '../../support/gateway/manifests.js';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { follow } from '../../support/net/http.js';

const UNREADY = { ready: false, serving: false, terminating: false };
const DRAINING = { ready: false, serving: true, terminating: true };
const STOPPED = { ready: false, serving: false, terminating: true };
const world = useFilesWorld();

// The agent is on the port "http". The app is on "tcp", and on "http" of another Service.
beforeAll(async () => {
  const split = template('split');
  const { endpoints } = split.spec.dataPlane;
  endpoints.proxy.port = 'tcp';
  endpoints.byNumber = { ...endpoints.api, port: SERVICE_PORTS.http };
  endpoints.elsewhere = { ...endpoints.api, servicePath: 'status.otherRef' };
  await world.apply([split]);
});

const withConditions = (...conditions) => ({
  template: 'split',
  edit({ objects }) {
    for (const [index, each] of conditions.entries()) objects[3 + index].endpoints[0].conditions = each;
  },
});

async function addPods(...conditions) {
  const backends = await Promise.all(conditions.map((_, index) => world.workload({ name: `pod-${index}` })));
  return world.add({ backends, ...withConditions(...conditions) });
}

async function podsBehind(app, verb) {
  const answers = await Promise.all([1, 2, 3].map(() => world.send(app.at(verb))));
  return [...new Set(answers.map(({ json }) => json.name))];
}

describe('with the app crashed and its Pod not ready', () => {
  let app;
  beforeAll(async () => {
    app = await world.addAgent(['sh', '-c', 'echo last words; exit 1'], withConditions(UNREADY));
  });
  const post = (verb, body) => world.send(app.at(`/components/main/${verb}`), { method: 'POST', body });

  test('its log can be read', async () => {
    const log = follow(await world.open(app.at('/components/main/log')));
    await expect.poll(() => log.text).toContain('last words');
    log.stop();
  });

  test('a command runs', async () => {
    expect((await post('exec', { action: 'run', argv: ['echo', 'hi'] })).json.stdout).toBe('hi\n');
  });

  test('it can be restarted', async () => {
    expect((await post('restart', {})).status).toBe(200);
  });

  test('a verb of the app is a 503', async () => {
    expectRefusal(await world.send(app.at('/proxy')), 503, 'confine', /no ready endpoint$/);
  });
});

test('the agent’s port is known by its number too', async () => {
  expect(await podsBehind(await addPods(UNREADY), '/byNumber')).toEqual(['pod-0']);
});

test('the same port of another Service is not the agent’s', async () => {
  const app = await world.add({ template: 'split', status: { otherRef: 'other' } });
  const unready = slice('other', app.namespace, 'other', app.workload, { conditions: UNREADY });
  await world.apply([service('other', app.namespace), unready]);
  expectRefusal(await world.send(app.at('/elsewhere')), 503, 'confine', /no ready endpoint/);
});

test('exec keeps to one of several Pods that are not ready', async () => {
  const backends = [await world.workload(), await world.workload()];
  const app = await world.add({ backends, ...withConditions(UNREADY, UNREADY) });
  for (const command of ['a', 'b', 'c'])
    await world.send(app.at('/components/main/exec'), {
      method: 'POST',
      body: { action: 'run', argv: [command] },
    });
  expect(backends.filter(({ requests }) => requests.length > 0)).toHaveLength(1);
});

test('a ready endpoint is preferred to any other', async () => {
  expect(await podsBehind(await addPods(UNREADY, DRAINING, {}), '/api')).toEqual(['pod-2']);
});

test('with none ready, a terminating endpoint that still serves is used', async () => {
  expect(await podsBehind(await addPods(STOPPED, DRAINING), '/proxy')).toEqual(['pod-1']);
});

test('a terminating endpoint that has stopped serving is not used, even for the agent', async () => {
  expectRefusal(await world.send((await addPods(STOPPED)).at('/log')), 503, 'confine', /no ready endpoint/);
});
