import { beforeAll, describe, expect, test } from 'vitest';
import { template } from '../../support/gateway/manifests.js';
import { expectRefusal } from '../../support/gateway/refusals.js';
import { podPath } from '../../support/gateway/sessions.js';
import { useFilesWorld } from '../../support/gateway/use-world.js';
import { until } from '../../support/processes.js';

const world = useFilesWorld();

/** An instance whose log is the URL that it was asked at. */
async function addLogging({ status = 200, headers, ...options } = {}) {
  const app = await world.add(options);
  app.workload.handle = (request, response) => response.writeHead(status, headers).end(request.url);
  app.log = (query = '', options = {}) => world.send(podPath(app, `/log${query}`), options);
  return app;
}

let app;
beforeAll(async () => {
  const headers = {
    'Content-Type': 'text/html',
    'Set-Cookie': 'a=b',
    'X-Log-Options': 'follow, tailLines',
  };
  app = await addLogging({ headers });
});

test('only the log’s options reach the workload, spelt one way', async () => {
  const { text } = await app.log(
    '?container=main&follow=True&timestamps=False&tailLines=3&other=1&previous=false',
  );
  expect(text).toBe('/logs?follow=true&tailLines=3');
});

test('the log is plain text, with none of the workload’s headers', async () => {
  const { headers } = await app.log();
  expect([headers['content-type'], headers['set-cookie']]).toEqual(['text/plain', undefined]);
});

test('options that the agent confirms get no Warning', async () => {
  expect((await app.log('?follow=true&tailLines=0')).headers.warning).toBeUndefined();
});

test('a Warning names each option that the agent does not confirm', async () => {
  expect((await app.log('?tailLines=1&sinceSeconds=5')).headers.warning).toMatch(
    /^299 - ".* ignored sinceSeconds"$/,
  );
});

test.each([
  ['previous=true', /no previous log/],
  ['tailLines=-1', /tailLines must be a whole number/],
  ['sinceTime=yesterday', /RFC 3339/],
])('%s is a 400 that says why', async (query, cause) => {
  expectRefusal(await app.log(`?${query}`), 400, 'parse', cause);
});

test('a caller who may not get the instance is refused', async () => {
  expectRefusal(await app.log('', { token: world.tokens.nobody }), 403, 'authorize', /get.*instances/);
});

test('the workload’s error is not passed off as the API’s', async () => {
  expectRefusal(await (await addLogging({ status: 401 })).log(), 502, 'relay', /answered 401/);
});

test('a follow is recorded as the instance’s own verb', async () => {
  const own = await addLogging();
  await own.log('?follow=true');
  const record = await until(() => world.gateway.records().find(({ instance }) => instance === own.name));
  expect(record).toMatchObject({ user: 'owner', type: 'stream', component: 'main', verb: 'log' });
});

describe('with two components and a log of its own', () => {
  let many;
  beforeAll(async () => {
    const changed = template('many');
    const { endpoints, components } = changed.spec.dataPlane;
    const logAt = (upstreamPath) => ({ ...endpoints.log, upstreamPath, methods: ['GET', 'POST'] });
    delete components.main;
    Object.assign(components, {
      web: { endpoints: { log: logAt('/web') } },
      db: { endpoints: { log: logAt('/db') } },
    });
    await world.apply([changed]);
    many = await addLogging({ template: 'many' });
  });

  test.each([
    ['', '/db'],
    ['web', '/web'],
    ['main', '/logs'],
  ])('the container "%s" is the log at %s', async (container, path) => {
    expect((await many.log(`?container=${container}`)).text).toBe(path);
  });

  test('an unknown container is told those on offer', async () => {
    expectRefusal(await many.log('?container=cache'), 400, 'contract', /db, main, web/);
  });

  test('a write is refused, though the verb takes it', async () => {
    expectRefusal(await many.log('', { method: 'POST' }), 405, 'parse', /read-only/);
  });
});
