import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { json, text } from 'node:stream/consumers';
import { pino } from 'pino';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { send } from '../support/net/http.js';
import { ROOT, run } from '../support/processes.js';
import { install, sluice, tokenOf } from './installation.js';
import { fixture, fixturePath, RELEASES } from './releases.js';

const schema = JSON.parse(readFileSync(join(ROOT, 'config/gateway-config.schema.json')));

describe.each(RELEASES)('%s', (release) => {
  const { functions, clientMethods } = fixture(release, 'exports.yaml');
  let installation;
  let client;
  beforeAll(async () => {
    installation = await install(release);
    const { url } = await installation.serve('config/plain.yaml');
    client = new sluice.Client({ server: url, token: tokenOf('owner') });
  });
  afterAll(() => installation.stop());

  test.each(functions)('the package exports %s', (name) => {
    expect(sluice[name]).toBeTypeOf('function');
  });

  test.each(clientMethods)('a Client has %s', (name) => {
    expect(client[name]).toBeTypeOf('function');
  });

  test.each(Object.entries(fixture(release, 'defaults.yaml')))(
    'the JSON Schema keeps the default of %s',
    (path, value) => {
      const setting = path.split('.').reduce((section, key) => section?.properties[key], schema);
      expect(setting?.default).toEqual(value);
    },
  );

  test("a user's program compiles against the package's types", async () => {
    const flags = '--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --types node'.split(' ');
    const tsc = join(ROOT, 'node_modules/.bin/tsc');
    const compiled = await run(tsc, [...flags, fixturePath(release, 'program.ts')], { cwd: ROOT });
    expect(compiled).toMatchObject({ code: 0, stdout: '' });
  });

  test('startGateway takes the settings themselves', async () => {
    const files = { directory: join(installation.folder, 'manifests') };
    const settings = { listen: { port: 0 }, admin: { port: 0 }, files };
    const gateway = await sluice.startGateway(settings, { log: pino({ enabled: false }) });
    onTestFinished(() => gateway.close());
    expect((await send(gateway.adminUrl, '/readyz')).status).toBe(200);
  });

  test('describe gives the index', async () => {
    const index = await client.describe({ resource: 'apps', namespace: 'team-a', name: 'blog' });
    expect(index).toMatchObject({ name: 'blog', verbs: { proxy: { methods: ['GET'] } } });
  });

  test("call gives Node's response", async () => {
    const response = await client.call({ name: 'web' }, 'api/a', { method: 'PUT', body: 'hello' });
    expect([response.statusCode, response.headers, await json(response)]).toMatchObject([
      200,
      { 'content-type': 'application/json' },
      { method: 'PUT', url: '/v1/a', length: 5 },
    ]);
  });

  test('logs yields the log', async () => {
    expect(await text(client.logs({ name: 'demo' }))).toContain('line 100\n');
  });

  test('exec gives the result', async () => {
    const result = await client.exec({ name: 'demo' }, ['echo', 'hi']);
    expect(result).toMatchObject({ state: 'succeeded', exitCode: 0, stdout: 'hi\n' });
  });

  test('portForward gives an address that leads to the workload', async () => {
    const forward = await client.portForward({ name: 'demo' }, { port: 0 });
    onTestFinished(() => forward.close());
    expect((await send(`http://${forward.address}`, '/a')).json.url).toBe('/a');
  });

  test('a refusal is a SluiceError with its status and step', async () => {
    const error = await client.describe({ name: 'nothing' }).catch((error) => error);
    expect(error).toBeInstanceOf(sluice.SluiceError);
    expect(error).toMatchObject({ name: 'SluiceError', status: 404, step: 'authorize' });
  });
});
