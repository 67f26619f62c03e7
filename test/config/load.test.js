import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadConfig } from '../../dist/gateway/config.js';
import { runSluice, scratch, write } from '../support/processes.js';

const load = (text) => loadConfig(write(scratch(), 'gateway.yaml', text));

describe('the config', () => {
  const kind = (rest) => `kinds: [{ group: example.com, version: v1, resource: apps, ${rest} }]`;
  const PLANE = 'dataPlane: { endpoints: { a: { fromStatus: true } } }';

  test('has the documented defaults, and paths relative to its file', async () => {
    const file = write(scratch(), 'gateway.yaml', 'kubernetes: { kubeconfig: ./control }');
    expect(await loadConfig(file)).toMatchObject({
      listen: { host: '127.0.0.1', port: 8080 },
      admin: { host: '127.0.0.1', port: 9090 },
      kubernetes: { kubeconfig: join(file, '../control'), kcp: false, transport: 'direct' },
      workspace: 'default',
      runtimeNamespace: '{workspace}-{namespace}',
      authorization: 'subresource',
      cacheSeconds: 5,
      timeoutSeconds: 600,
    });
  });

  test('reads the same with a byte-order mark, CRLF, empty documents and an empty section', async () => {
    expect(await load('\ufeff---\r\n---\r\nlisten:\r\nworkspace: team\r\n---\r\n')).toEqual(
      await load('workspace: team'),
    );
  });

  test.each([
    ['listen: { prot: 1 }', /listen\.prot: unknown key.*host, port/],
    ['listen: { port: "80" }', /listen\.port: must be a number, without quotes/],
    ['kubernetes: { transport: Direct }', /kubernetes\.transport: must be direct or apiserver/],
    ['runtimeNamespace: {name}', /runtimeNamespace: must be a string; put it in quotes/],
    ['runtimeNamespace: "{tenant}"', /runtimeNamespace: .*\{workspace\}/],
    ['kubernetes: { kcp: true }\nruntimeNamespace: "{name}"', /runtimeNamespace: must hold \{workspace\}/],
    ['kubernetes: {}\nfiles: { directory: . }', /files: cannot be used with kubernetes/],
    [
      'files: { directory: ., users: [{ name: a, token: x }] }',
      /files\.users\[0\]\.tokenFile: is required.*\.token: unknown/,
    ],
    ['aggregation: true', /aggregation: needs TLS/],
    [
      kind('dataPlane: { endpoints: { a: { servicepath: b } } }'),
      /gateway.yaml: kinds\[0\].dataPlane.endpoints.a.servicepath: unknown/,
    ],
    [
      kind('dataPlane: { endpoints: { a: { port: 80 } } }'),
      /kinds\[0\].dataPlane.endpoints.a: give either servicePath or serviceName/,
    ],
    [kind(`${PLANE}, tcpVerbs: [a]`), /kinds\[0\].tcpVerbs: "a" must be/],
    [
      kind(`${PLANE}, runtimeNamespace: shared, members: { path: a, field: b, equals: c }`),
      /kinds\[0\].runtimeNamespace: must hold \{namespace\}/,
    ],
    [
      `kubernetes: { kcp: true }\n${kind(`${PLANE}, runtimeNamespace: "{namespace}"`)}`,
      /kinds\[0\].runtimeNamespace: must hold \{workspace\}/,
    ],
    [
      `runtimeNamespace: "x-{name}"\n${kind(`${PLANE}, namespaced: true`)}`,
      /kinds\[0\].runtimeNamespace: is required/,
    ],
    [kind(PLANE).replace('apps', 'instances'), /kinds\[0\].resource: "instances" is taken/],
    ['workspace: a\nworkspace: b', /line 2: Map keys must be unique/],
    ['workspace: a\n---\nworkspace: b', /holds 2 documents/],
    [Buffer.from('\ufeffworkspace: a', 'utf16le'), /not UTF-8/],
  ])('refuses %s', (text, message) => expect(load(text)).rejects.toThrow(message));

  test('stops the start with one line', async () => {
    const result = await runSluice(['serve', '--config', write(scratch(), 'gateway.yaml', 'cacheSecond: 1')]);
    expect(result).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^error: .*cacheSecond: .*cacheSeconds.*\n$/),
    });
  });
});
