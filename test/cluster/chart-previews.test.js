import { beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { finishConfig } from '../../dist/gateway/config.js';
import { renderChart } from '../support/cluster/chart.js';

const url = 'https://*.previews.example:8443';
const httpRoute = { enabled: true, parentRefs: [{ name: 'public', namespace: 'edge' }] };
const APPS = {
  group: 'example.com',
  version: 'v1',
  resource: 'apps',
  dataPlane: { endpoints: { proxy: { serviceName: '{name}', port: 80, upgrade: true } } },
};

/** The objects by `Kind/name`. */
async function render(values) {
  const objects = await renderChart('sluice', values);
  return Object.fromEntries(objects.map((object) => [`${object.kind}/${object.metadata.name}`, object]));
}
const settingsIn = (objects) => parse(objects['ConfigMap/sluice'].data['gateway.yaml']);
const podIn = (objects) => objects['Deployment/sluice'].spec.template.spec;

describe('with previews', () => {
  let objects;
  beforeAll(async () => {
    const ingress = { enabled: true, className: 'public', tlsSecret: 'wildcard' };
    objects = await render({
      config: { aggregation: false, kinds: [APPS] },
      previews: { url, maxShareSeconds: 2_592_000, ingress, httpRoute },
    });
  });

  test('the gateway accepts the settings', () => {
    expect(finishConfig(settingsIn(objects)).previews.maxShareSeconds).toBe(2_592_000);
  });

  test('the key file is the mounted Secret’s key', () => {
    const { volumes, containers } = podIn(objects);
    const volume = volumes.find(({ secret }) => secret?.secretName === 'sluice-previews');
    const { mountPath } = containers[0].volumeMounts.find(({ name }) => name === volume.name);
    const [key] = Object.keys(objects['Secret/sluice-previews'].data);
    expect(settingsIn(objects).previews.keyFiles).toEqual([`${mountPath}/${key}`]);
  });

  test('the gateway may review access and read objects, without aggregation too', () => {
    expect(
      objects['ClusterRole/sluice'].rules.map(({ verbs, resources }) => `${verbs} ${resources}`),
    ).toEqual([
      'get,list,watch templates',
      'create subjectaccessreviews',
      'get serviceaccounts',
      'get,list,watch instances',
      'get,list,watch apps',
    ]);
  });

  test('no role may make share links', () => {
    const resources = objects['ClusterRole/sluice-user'].rules
      .filter(
        ({ apiGroups, verbs }) => apiGroups[0] !== 'subresources.sluice.dev' && verbs.includes('create'),
      )
      .flatMap((rule) => rule.resources);
    expect(resources).toContain('apps/proxy');
    expect(resources.filter((resource) => /share|\*/.test(resource))).toEqual([]);
  });

  test('the Ingress leads from the wildcard host to the Service, over HTTPS', () => {
    const backend = { service: { name: 'sluice', port: { number: 443 } } };
    expect(objects['Ingress/sluice']).toMatchObject({
      metadata: { annotations: { 'nginx.ingress.kubernetes.io/backend-protocol': 'HTTPS' } },
      spec: {
        ingressClassName: 'public',
        tls: [{ hosts: ['*.previews.example'], secretName: 'wildcard' }],
        rules: [{ host: '*.previews.example', http: { paths: [{ backend }] } }],
      },
    });
  });

  test('the Ingress lifts ingress-nginx’s limits on size and time, and has it buffer no upload', () => {
    expect(objects['Ingress/sluice'].metadata.annotations).toMatchObject({
      'nginx.ingress.kubernetes.io/proxy-body-size': '0',
      'nginx.ingress.kubernetes.io/proxy-request-buffering': 'off',
      'nginx.ingress.kubernetes.io/proxy-read-timeout': '2073600',
      'nginx.ingress.kubernetes.io/proxy-send-timeout': '2073600',
    });
  });

  test('the HTTPRoute leads from the wildcard host to the Service', () => {
    expect(objects['HTTPRoute/sluice'].spec).toMatchObject({
      parentRefs: httpRoute.parentRefs,
      hostnames: ['*.previews.example'],
      rules: [{ backendRefs: [{ name: 'sluice', port: 443 }] }],
    });
  });

  test('the Gateway is told to trust the CA of Sluice’s certificate', () => {
    const [{ name }] = objects['BackendTLSPolicy/sluice'].spec.validation.caCertificateRefs;
    expect(objects[`ConfigMap/${name}`].data['ca.crt']).toBe(
      atob(objects['Secret/sluice-tls'].data['ca.crt']),
    );
  });
});

test('the Ingress’s own annotations replace the chart’s', async () => {
  const annotations = { 'nginx.ingress.kubernetes.io/proxy-body-size': '5m' };
  const objects = await render({ previews: { url, ingress: { enabled: true, annotations } } });
  expect(objects['Ingress/sluice'].metadata.annotations).toMatchObject(annotations);
});

test('an existing Secret takes the place of the chart’s, with its keys in order', async () => {
  const objects = await render({ previews: { url, existingSecret: 'mine', keyNames: ['new', 'old'] } });
  expect(objects['Secret/sluice-previews']).toBeUndefined();
  expect(podIn(objects).volumes).toContainEqual({ name: 'previews', secret: { secretName: 'mine' } });
  expect(settingsIn(objects).previews.keyFiles).toEqual([
    '/etc/sluice/previews/new',
    '/etc/sluice/previews/old',
  ]);
});

test.each([
  ['by default', {}],
  ['with the values of a chart that had no previews', { previews: null }],
])('%s, previews bring no key and no right to review access', async (_title, values) => {
  const objects = await render({ config: { aggregation: false }, tokens: { enabled: false }, ...values });
  expect(JSON.stringify(objects)).not.toMatch(/previews|subjectaccessreviews/);
});

test.each([
  ['a URL with no wildcard', { previews: { url: 'https://previews.example' } }, /previews.url/],
  ['an unknown key', { previews: { url, sessionSecond: 5 } }, /sessionSecond/],
  ['an Ingress with no URL', { previews: { ingress: { enabled: true } } }, /need previews.url/],
  ['a route with no Gateway', { previews: { url, httpRoute: { enabled: true } } }, /needs parentRefs/],
  [
    'a route with no CA',
    { previews: { url, httpRoute }, tls: { existingSecret: 'a' } },
    /needs tls.caBundle/,
  ],
  ['keys with no Secret', { previews: { url, keyNames: ['a'] } }, /needs previews.existingSecret/],
  [
    'previews in two places',
    { previews: { url }, config: { previews: { url, keyFiles: ['/a'] } } },
    /not both/,
  ],
])('the chart refuses %s', async (_title, values, cause) => {
  await expect(render(values)).rejects.toThrow(cause);
});
