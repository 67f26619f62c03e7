import { beforeAll, describe, expect, test } from 'vitest';
import { certificatesIn, isTrusted } from '../../dist/cli/check/certificate.js';
import { instanceWithRuntime, template } from '../support/gateway/manifests.js';
import { startWorkload } from '../support/gateway/workload.js';
import { certificate } from '../support/net/certificates.js';
import { runSluice, scratch, write } from '../support/processes.js';

async function check(settings, objects = [], { flags = [], env } = {}) {
  const folder = scratch();
  write(folder, 'manifests/all.json', { kind: 'List', items: [template(), ...objects] });
  const users = [{ name: 'dev', tokenFile: write(folder, 'dev.token', 'a-token-for-the-developer') }];
  const config = write(folder, 'gateway.json', { files: { directory: 'manifests', users }, ...settings });
  return runSluice(['check', '--config', config, ...flags], { env });
}

const printed = (code, line) => ({ code, stdout: expect.stringMatching(line) });
const tlsOf = (cert, key) => ({
  listen: { tls: { certFile: write(scratch(), 'crt', cert), keyFile: write(scratch(), 'key', key) } },
});

let root;
let intermediate;
let leaf;
beforeAll(() => {
  root = certificate('root');
  intermediate = certificate('intermediate', { issuer: root, isCa: true });
  leaf = certificate('leaf', { issuer: intermediate, names: ['sluice.example'] });
});

describe.concurrent('with the files source', () => {
  test('a workload is connected to, and sent nothing', async () => {
    const workload = await startWorkload();
    const result = await check({}, instanceWithRuntime('shop', 'default-default', [workload]));
    await workload.stop();
    expect([result, workload.requests]).toMatchObject([printed(0, /^ok +pod .*accepts a connection/m), []]);
  });

  test('with no workload, the dial is counted as not tried', async () => {
    expect(await check()).toMatchObject(
      printed(0, /^skip +pod .*passed: 2, failed: 0, warnings: 0, not tried: 2$/ms),
    );
  });

  test('a bad setting is named', async () => {
    expect(await check({ cacheSeconds: 'five' })).toMatchObject(
      printed(1, /^FAIL +config .*cacheSeconds: must be/),
    );
  });

  test('a broken block list is named', async () => {
    const file = write(scratch(), 'block.yaml', 'users: 5');
    expect(await check({ block: { file } })).toMatchObject(printed(1, /^FAIL +config +block.file/m));
  });

  test('a missing directory is named', async () => {
    expect(await check({ files: { directory: 'nowhere' } })).toMatchObject(
      printed(1, /^FAIL +files +files.directory/m),
    );
  });

  test("a key that is not the certificate's is named", async () => {
    expect(await check(tlsOf(leaf.cert, root.key))).toMatchObject(
      printed(1, /^FAIL +certificate .*matching pair/m),
    );
  });

  test('a certificate that expires soon is only a warning', async () => {
    expect(await check(tlsOf(leaf.cert, leaf.key))).toMatchObject(
      printed(0, /^warn +certificate +it expires soon/m),
    );
  });

  test('an expired intermediate is named', async () => {
    const issuer = certificate('old', { issuer: root, isCa: true, days: -1 });
    const { cert, key } = certificate('leaf', { issuer, names: ['sluice.example'] });
    expect(await check(tlsOf(cert + issuer.cert, key))).toMatchObject(
      printed(1, /^FAIL +certificate +its intermediate "CN=old" expired/m),
    );
  });

  test('a setting for traces that would stop the gateway is named', async () => {
    const env = { OTEL_TRACES_EXPORTER: 'zipkin' };
    expect(await check({}, [], { env })).toMatchObject(printed(1, /^FAIL +config +OTEL_TRACES_EXPORTER/m));
  });

  test('a bad name in --namespaces is an error', async () => {
    expect((await check({}, [], { flags: ['--namespaces', 'a,,b'] })).stderr).toMatch(/name of a namespace/);
  });
});

describe('a certificate', () => {
  const trusts = (anchor, ...chain) =>
    isTrusted(certificatesIn(chain.map(({ cert }) => cert).join('')), certificatesIn(anchor.cert));

  test('is trusted through its intermediate', () => expect(trusts(root, leaf, intermediate)).toBe(true));

  test('is not trusted without it', () => expect(trusts(root, leaf)).toBe(false));

  test('is not trusted by another CA of the same name', () => {
    expect(trusts(certificate('root'), leaf, intermediate, root)).toBe(false);
  });
});
