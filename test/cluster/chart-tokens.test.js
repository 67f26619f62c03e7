import { cpSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { finishConfig } from '../../dist/gateway/config.js';
import { fixturePath } from '../compatibility/releases.js';
import { boundRights, CHART, renderChart } from '../support/cluster/chart.js';
import { findProgram, run, scratch, write } from '../support/processes.js';

// These need helm, but no API server.
const LEASES = 'get,list,watch,create,update,delete leases';
const KEY_FILES = ['/etc/sluice/token-keys/token.key'];
const publicUrl = 'https://sluice.example';
const httpRoute = { enabled: true, parentRefs: [{ name: 'public' }] };
const previews = { url: 'https://*.previews.example' };
const pemOf = (text) => `-----BEGIN CERTIFICATE-----\n${text}\n-----END CERTIFICATE-----\n`;
const elsewhere = { kubernetes: { runtimeKubeconfig: '/runtime' } };

const byId = (objects) => Object.fromEntries(objects.map((it) => [`${it.kind}/${it.metadata.name}`, it]));
const render = async (values) => byId(await renderChart('sluice', values));
const settingsIn = (objects) => parse(objects['ConfigMap/sluice'].data['gateway.yaml']);

/** What the Pod has at a path, if the chart makes it. */
function contentOf(path, objects) {
  const { volumes, containers } = objects['Deployment/sluice'].spec.template.spec;
  const { name, mountPath } = containers[0].volumeMounts.find((it) => path.startsWith(`${it.mountPath}/`));
  const { secret, configMap } = volumes.find((volume) => volume.name === name);
  const key = path.slice(mountPath.length + 1);
  return secret
    ? atob(objects[`Secret/${secret.secretName}`].data[key])
    : objects[`ConfigMap/${configMap.name}`].data[key];
}

describe('by default', async () => {
  const objects = await render({});

  test('tokens have a key of 32 random bytes', () => {
    expect(atob(contentOf(settingsIn(objects).tokens.keyFiles[0], objects))).toHaveLength(32);
  });

  test('revocations are kept in the release’s namespace', () => {
    expect(finishConfig(settingsIn(objects)).tokens.namespace).toBe('sluice');
  });

  test('nothing is exposed', () => {
    const routes = Object.keys(objects).filter((id) => /^(Ingress|HTTPRoute)/.test(id));
    expect([objects['Service/sluice'].spec.type, routes]).toEqual(['ClusterIP', []]);
  });
});

test('with only the last release’s values, as after --reuse-values, tokens are on', async () => {
  const chart = scratch();
  cpSync(CHART, chart, { recursive: true });
  write(chart, 'values.yaml', readFileSync(fixturePath('v1alpha1-2', 'values/defaults.yaml'), 'utf8'));
  const flags = ['--kube-version', '1.34.0', '--set', `rbac.allNamespaces=true,publicUrl=${publicUrl}`];
  const { stdout, stderr } = await run(findProgram('helm'), ['template', 'sluice', chart, ...flags]);
  expect(stderr).toBe('');
  const objects = byId(parseAllDocuments(stdout).flatMap((document) => document.toJS() ?? []));
  expect(settingsIn(objects)).toMatchObject({ tokens: { keyFiles: KEY_FILES }, publicUrl });
});

test.each([
  ['a runtimeKubeconfig', elsewhere],
  ['a kubeconfig', { kubernetes: { kubeconfig: '/control' } }],
  ['kcp', { aggregation: false, kubernetes: { kcp: true }, runtimeNamespace: '{workspace}-{name}' }],
  ['files', { aggregation: false, kubernetes: null, files: { directory: '/a' } }],
])('with %s, tokens are off by default', async (_title, config) => {
  expect(JSON.stringify(await render({ config }))).not.toMatch(/tokens|token-keys|leases/);
});

test.each([{ tokens: { enabled: true } }, { tokens: { existingSecret: 'mine' } }, { publicUrl }])(
  'with a runtimeKubeconfig, %j turns tokens on',
  async (values) => {
    expect(settingsIn(await render({ config: elsewhere, ...values })).tokens.keyFiles).toEqual(KEY_FILES);
  },
);

test('an existing Secret takes the place of the chart’s, with its keys in order', async () => {
  const objects = await render({ tokens: { existingSecret: 'mine', keyNames: ['new', 'old'] } });
  expect(objects['Secret/sluice-tokens']).toBeUndefined();
  expect(objects['Deployment/sluice'].spec.template.spec.volumes).toContainEqual({
    name: 'token-keys',
    secret: { secretName: 'mine' },
  });
  expect(settingsIn(objects).tokens.keyFiles).toEqual(
    ['new', 'old'].map((name) => `/etc/sluice/token-keys/${name}`),
  );
});

test('config.tokens.keyFiles takes the place of the chart’s key', async () => {
  const objects = await render({ config: { tokens: { keyFiles: ['/mine'] } } });
  expect([objects['Secret/sluice-tokens'], settingsIn(objects).tokens.keyFiles]).toEqual([
    undefined,
    ['/mine'],
  ]);
});

const off = { tokens: { enabled: false } };
test.each([
  ['by default', {}, ['sluice']],
  ['with only previews', { ...off, previews }, ['sluice']],
  [
    'with only config.previews',
    { ...off, config: { previews: { ...previews, keyFiles: ['/a'] } } },
    ['sluice'],
  ],
  ['with config.tokens.keyFiles', { config: { tokens: { keyFiles: ['/a'] } } }, ['sluice']],
  ['with config.tokens.namespace', { config: { tokens: { namespace: 'other' } } }, ['other']],
  [
    'with a namespace of another cluster',
    { previews, config: { ...elsewhere, tokens: { namespace: 'far' } } },
    [],
  ],
  ['with neither tokens nor previews', off, []],
])('%s, the gateway has Leases only where it keeps revocations', async (_title, values, namespaces) => {
  expect((await boundRights(values)).filter((right) => right.endsWith('leases'))).toEqual(
    namespaces.map((namespace) => `${namespace} ${LEASES}`),
  );
});

test('without aggregation, tokens bring the rights to review access and read objects', async () => {
  expect(await boundRights({ config: { aggregation: false, kubernetes: { watch: false } } })).toEqual(
    expect.arrayContaining([
      '* create subjectaccessreviews',
      '* get serviceaccounts',
      '* get,list,watch instances',
    ]),
  );
});

describe('the CA that callers are handed', () => {
  async function handedOut(values) {
    const objects = await render({ publicUrl, ...values });
    const { publicCaFile } = finishConfig(settingsIn(objects));
    return { objects, pem: publicCaFile && contentOf(publicCaFile, objects) };
  }
  const ingress = { enabled: true };
  const tls = { existingSecret: 'own', caBundle: pemOf('own') };
  const publicTls = { caBundle: pemOf('edge') };

  test('is that of the chart’s certificate by default', async () => {
    const { objects, pem } = await handedOut({});
    expect(pem).toBe(atob(objects['Secret/sluice-tls'].data['ca.crt']));
  });

  test.each([
    ['none behind an Ingress', { ingress }, undefined],
    ['none behind an HTTPRoute', { httpRoute, tls }, undefined],
    ['none where something else ends TLS', { publicTls: { terminated: true } }, undefined],
    ['none without TLS', { tls: { enabled: false }, config: { aggregation: false } }, undefined],
    ['tls.caBundle with tls.existingSecret', { tls }, tls.caBundle],
    ['publicTls.caBundle where that is set', { ingress, tls, publicTls }, publicTls.caBundle],
  ])('is %s', async (_title, values, pem) => {
    expect((await handedOut(values)).pem).toBe(pem);
  });
});

describe('the Service', () => {
  const forBalancer = {
    loadBalancerClass: 'a.example/b',
    loadBalancerIP: '192.0.2.1',
    loadBalancerSourceRanges: ['192.0.2.0/24'],
  };
  const policy = { externalTrafficPolicy: 'Local' };

  test.each([
    ['LoadBalancer', { ...forBalancer, ...policy }, 30_443],
    ['NodePort', policy, 30_443],
    ['ClusterIP', {}, undefined],
  ])('of the type %s has just the fields that it takes', async (type, fields, nodePort) => {
    const objects = await render({ service: { type, nodePort: 30_443, ...forBalancer, ...policy } });
    const { selector: _, ports, ...spec } = objects['Service/sluice'].spec;
    expect([spec, ports[0].nodePort]).toEqual([{ type, ...fields }, nodePort]);
  });

  test('has its annotations', async () => {
    const annotations = { 'example.com/internal': 'true' };
    expect((await render({ service: { annotations } }))['Service/sluice'].metadata.annotations).toEqual(
      annotations,
    );
  });
});

describe('with routes for both publicUrl and previews', async () => {
  const routes = { ingress: { enabled: true, tlsSecret: 'edge' }, httpRoute };
  const objects = await render({
    publicUrl: `${publicUrl}:8443`,
    ...routes,
    previews: { ...previews, ...routes },
  });

  test('each has its own Ingress', () => {
    const hosts = ['sluice-direct', 'sluice'].map((name) => objects[`Ingress/${name}`].spec.rules[0].host);
    expect(hosts).toEqual(['sluice.example', '*.previews.example']);
  });

  test('the HTTPRoute leads from the public host to the Service', () => {
    expect(objects['HTTPRoute/sluice-direct'].spec).toMatchObject({
      hostnames: ['sluice.example'],
      rules: [{ backendRefs: [{ name: 'sluice', port: 443 }] }],
    });
  });
});

test('an HTTPRoute for publicUrl brings the BackendTLSPolicy', async () => {
  expect(await render({ publicUrl, httpRoute })).toHaveProperty(['BackendTLSPolicy/sluice']);
});

test.each([
  ['a publicUrl in plain HTTP', { publicUrl: 'http://sluice.example' }, /publicUrl/],
  ['a publicUrl with a path', { publicUrl: `${publicUrl}/a` }, /publicUrl/],
  ['a publicUrl without tokens', { publicUrl, ...off }, /publicUrl needs tokens.enabled/],
  ['a publicUrl in two places', { publicUrl, config: { publicUrl } }, /not both/],
  ['a publicUrl whose CA is unknown', { publicUrl, tls: { existingSecret: 'own' } }, /needs the CA of/],
  ['an Ingress with no URL', { ingress: { enabled: true } }, /need publicUrl/],
  [
    'an Ingress for an IP address',
    { publicUrl: 'https://192.0.2.1', ingress: { enabled: true } },
    /a DNS name/,
  ],
  ['a route for an IPv6 address', { publicUrl: 'https://[2001:db8::1]', httpRoute }, /a DNS name/],
  ['keys with no Secret', { tokens: { keyNames: ['a'] } }, /tokens.keyNames needs tokens.existingSecret/],
  [
    'keys in two places',
    { tokens: { existingSecret: 'a' }, config: { tokens: { keyFiles: ['/a'] } } },
    /not both/,
  ],
  [
    'config.tokens.keyFiles with tokens off',
    { ...off, config: { tokens: { keyFiles: ['/a'] } } },
    /not both/,
  ],
])('the chart refuses %s', async (_title, values, cause) => {
  await expect(render(values)).rejects.toThrow(cause);
});
