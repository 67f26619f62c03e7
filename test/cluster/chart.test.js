import { readdirSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { finishConfig, warningsIn } from '../../dist/gateway/config.js';
import { CHART, renderChart, runHelm } from '../support/cluster/chart.js';
import { startCluster } from '../support/cluster/cluster.js';
import { startClusterWorld, startSluiceCluster, stopAll } from '../support/cluster/cluster-world.js';
import { send } from '../support/net/http.js';
import { findProgram, start } from '../support/processes.js';

let cluster;
beforeAll(async () => {
  cluster = await startCluster();
});
afterAll(() => stopAll(cluster));

describe('with Helm', () => {
  const PREVIEWS = ['--set', 'previews.url=https://*.previews.example,previews.ingress.enabled=true'];
  const RBAC = ['--set', 'rbac.allNamespaces=false'];
  const helm = (...args) =>
    runHelm(cluster, 'upgrade', '--install', 'sluice', CHART, '-n', 'system', ...PREVIEWS, ...RBAC, ...args);
  const get = (apiVersion, kind, name, namespace) =>
    cluster.get({ apiVersion, kind, metadata: { name, namespace } });
  const caBundle = async () =>
    (await get('apiregistration.k8s.io/v1', 'APIService', 'v1alpha1.subresources.sluice.dev')).spec.caBundle;
  const deployment = async () => (await get('apps/v1', 'Deployment', 'sluice', 'system')).spec;

  let installed;
  beforeAll(async () => {
    const labels = { 'pod-security.kubernetes.io/warn': 'restricted' };
    await cluster.apply([{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'system', labels } }]);
    installed = await helm();
  });

  test('one command installs it, under the restricted Pod Security Standard', () => {
    expect(installed).toMatchObject({ code: 0, stderr: expect.not.stringContaining('PodSecurity') });
  });

  test('there are two replicas, with time to drain', async () => {
    expect(await deployment()).toMatchObject({
      replicas: 2,
      template: { spec: { terminationGracePeriodSeconds: 35 } },
    });
  });

  test('the root filesystem is read-only', async () => {
    expect((await deployment()).template.spec.containers[0].securityContext.readOnlyRootFilesystem).toBe(
      true,
    );
  });

  test.each([
    ['create', 'previewlinks', ''],
    ['create', 'tokenrequests', ''],
    ['delete', 'tokenrequests', ''],
    ['get', 'podviews', 'proxy'],
  ])('the least tenant role gets through the API server to %s %s %s', async (verb, resource, subresource) => {
    const user = `caller-${verb}-${resource}`;
    await cluster.kubectl([
      'create',
      'clusterrolebinding',
      user,
      '--clusterrole',
      'sluice-caller',
      '--user',
      user,
    ]);
    const spec = {
      user,
      resourceAttributes: { group: 'subresources.sluice.dev', verb, resource, subresource },
    };
    const review = () =>
      cluster.mustCall('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec });
    await expect.poll(async () => (await review()).status.allowed).toBe(true);
  });

  test('the CRDs are installed', async () => {
    const crd = await get(
      'apiextensions.k8s.io/v1',
      'CustomResourceDefinition',
      'instances.infrastructure.faros.sh',
    );
    expect(crd.spec.names.kind).toBe('Instance');
  });

  test('the APIService trusts the gateway’s CA', async () => {
    expect((await get('v1', 'Secret', 'sluice-tls', 'system')).data['ca.crt']).toBe(await caBundle());
  });

  test('a namespace in rbac.namespaces that does not exist is named, with what to do', async () => {
    const { code, stderr } = await helm('--set', 'rbac.namespaces={default,later}');
    expect([code, stderr]).toEqual([1, expect.stringMatching(/rbac.namespaces: .*"later".*Create it first/)]);
  });

  test('the notes warn that namespaces cannot be deleted while Sluice is down', () => {
    expect(installed.stdout).toContain('no namespace in this cluster can finish deleting');
  });

  describe('an upgrade', () => {
    const previewKey = async () =>
      (await get('v1', 'Secret', 'sluice-previews', 'system')).data['preview.key'];
    let first;
    const tokenKey = async () => (await get('v1', 'Secret', 'sluice-tokens', 'system')).data['token.key'];
    let firstKey;
    let firstTokenKey;
    beforeAll(async () => {
      firstKey = await previewKey();
      firstTokenKey = await tokenKey();
      first = await caBundle();
      expect(await helm('--set', 'autoscaling.enabled=true,config.drainSeconds=60')).toMatchObject({
        code: 0,
      });
    });

    test('keeps the certificate', async () => {
      expect(await caBundle()).toBe(first);
    });

    test('keeps the key of previews', async () => {
      expect([atob(firstKey).length, await previewKey()]).toEqual([44, firstKey]);
    });

    test('keeps the key of tokens', async () => {
      expect([atob(firstTokenKey).length, await tokenKey()]).toEqual([44, firstTokenKey]);
    });

    test('fits the grace period to drainSeconds', async () => {
      expect((await deployment()).template.spec.terminationGracePeriodSeconds).toBe(70);
    });

    test('adds an autoscaler on request', async () => {
      const { spec } = await get('autoscaling/v2', 'HorizontalPodAutoscaler', 'sluice', 'system');
      expect(spec.scaleTargetRef.name).toBe('sluice');
    });
  });

  test('the notes’ command frees a namespace that is stuck while Sluice is down', async ({
    onTestFinished,
  }) => {
    const kubeconfig = cluster.kubeconfig({ token: cluster.tokens.admin });
    const flags = ['--controllers=namespace', '--leader-elect=false', '--secure-port=0'];
    const controller = start(findProgram('kube-controller-manager'), ['--kubeconfig', kubeconfig, ...flags]);
    onTestFinished(() => controller.stop('SIGKILL'));
    const namespace = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'doomed' } };
    await cluster.apply([namespace]);
    await cluster.remove(namespace);
    const read = () => cluster.call('GET', '/api/v1/namespaces/doomed');
    await expect.poll(async () => (await read()).text, { timeout: 40_000 }).toContain('DiscoveryFailed');

    await cluster.kubectl(/kubectl (delete .*)/.exec(installed.stdout)[1].split(' '));
    await expect.poll(async () => (await read()).status, { timeout: 40_000 }).toBe(404);
  }, 90_000);

  test('uninstalling keeps the CRDs, and so users’ objects', async () => {
    const instance = {
      apiVersion: 'infrastructure.faros.sh/v1alpha1',
      kind: 'Instance',
      metadata: { name: 'kept' },
    };
    await cluster.apply([{ ...instance, spec: { template: 'web' } }]);
    expect(await runHelm(cluster, 'uninstall', 'sluice', '-n', 'system')).toMatchObject({ code: 0 });
    expect((await cluster.get(instance)).spec.template).toBe('web');
  });
});

async function rightsBeyondGet(config) {
  const roles = (await renderChart('sluice', { config })).filter(
    ({ kind, metadata }) => /Role$/.test(kind) && /^sluice(-runtime)?$/.test(metadata.name),
  );
  const beyondGet = roles.flatMap(({ rules }) => rules).filter(({ verbs }) => verbs.join() !== 'get');
  return beyondGet.map(({ verbs, resources }) => `${verbs} ${resources}`).sort();
}

test('the gateway can list no Secret, and write nothing but activity', async () => {
  expect(await rightsBeyondGet({})).toEqual([
    'create subjectaccessreviews',
    'get,list,watch instances',
    'get,list,watch pods',
    'get,list,watch services',
    'get,list,watch templates',
    'list,watch endpointslices',
    'patch applications,browsers,codingsandboxes,searxngs,simplewebapps,workers',
  ]);
});

test('without watch, it can list no Pod, Service or Template either', async () => {
  expect(await rightsBeyondGet({ kubernetes: { watch: false } })).toEqual([
    'create subjectaccessreviews',
    'get,list,watch instances',
    'list endpointslices',
    'patch applications,browsers,codingsandboxes,searxngs,simplewebapps,workers',
  ]);
});

test('with listed namespaces, it reaches those and no other', async ({ onTestFinished }) => {
  const own = await startSluiceCluster();
  const world = await startClusterWorld(own);
  onTestFinished(() => stopAll(world, own));
  const [listed, unlisted] = [await world.add(), await world.add()];
  const { url } = await world.addGateway({}, { rbac: { namespaces: [listed.namespace] } });
  const status = async (app) => (await send(url, app.at('/api'), { token: own.tokens.owner })).status;
  expect([await status(listed), await status(unlisted)]).toEqual([200, 503]);
});

describe('on an IPv6 cluster that has someone else’s Instance CRD', () => {
  const crdOf = (plural) => ({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.infrastructure.faros.sh` },
  });
  const schema = { openAPIV3Schema: { type: 'object' } };
  const spec = {
    group: 'infrastructure.faros.sh',
    scope: 'Cluster',
    names: { kind: 'Instance', plural: 'instances' },
    versions: [{ name: 'v1alpha1', served: true, storage: true, schema }],
  };
  let own;
  let theirs;
  const install = async (...args) => {
    const flags = ['--install', '-n', 'new', '--create-namespace', '--set', 'rbac.namespaces={new}'];
    expect(await runHelm(own, 'upgrade', 'sluice', CHART, ...flags, ...args)).toMatchObject({ code: 0 });
  };
  beforeAll(async () => {
    own = await startCluster([], {
      'service-cluster-ip-range': '2001:db8::/112',
      'advertise-address': '2001:db8:1::1',
    });
    await own.apply([{ ...crdOf('instances'), spec }]);
    await own.kubectl(['wait', '--for=condition=Established', 'crd', '--all']);
    theirs = await own.get(crdOf('instances'));
    await install('--set', 'skipCRDs=true');
  });
  afterAll(() => stopAll(own));

  test('the gateway listens on IPv6', async () => {
    const { data } = await own.get({
      apiVersion: 'v1',
      kind: 'ConfigMap',
      metadata: { name: 'sluice', namespace: 'new' },
    });
    expect(parse(data['gateway.yaml'])).toMatchObject({ listen: { host: '::' }, admin: { host: '::' } });
  });

  test('the missing CRD is made only without skipCRDs', async () => {
    await expect(own.get(crdOf('templates'))).rejects.toThrow('not found');
    await install();
    expect((await own.get(crdOf('templates'))).spec.names.kind).toBe('Template');
  });

  test('their CRD is never touched', async () => {
    await runHelm(own, 'uninstall', 'sluice', '-n', 'new');
    await install();
    expect(await own.get(crdOf('instances'))).toEqual(theirs);
  });
});

describe('what the chart renders', () => {
  const find = async (id, ...args) =>
    (await renderChart('sluice', ...args)).find(({ kind, metadata }) => `${kind}/${metadata.name}` === id);

  test('comes from no symbolic link, which Flux would drop', () => {
    const entries = readdirSync(CHART, { recursive: true, withFileTypes: true });
    expect(entries.filter((entry) => entry.isSymbolicLink())).toEqual([]);
  });

  test('has no CRD when there is no cluster to ask', async () => {
    expect((await renderChart('sluice')).map(({ kind }) => kind)).not.toContain('CustomResourceDefinition');
  });

  test.each([
    ['leaves the user to OpenShift', ['--api-versions', 'security.openshift.io/v1'], {}],
    ['names the user elsewhere', [], { runAsUser: 1000, runAsGroup: 1000 }],
  ])('%s', async (_title, flags, ids) => {
    const { securityContext } = (await find('Deployment/sluice', {}, ...flags)).spec.template.spec;
    expect(securityContext).toEqual({
      runAsNonRoot: true,
      seccompProfile: { type: 'RuntimeDefault' },
      ...ids,
    });
  });

  test('lets activity be written in other groups', async () => {
    const activityResources = ['workers', 'sites.web.example.com', 'shops.web.example.com'];
    const { rules } = await find('ClusterRole/sluice-runtime', { rbac: { activityResources } });
    expect(rules.filter(({ verbs }) => verbs.includes('patch'))).toEqual([
      { apiGroups: ['infrastructure.faros.sh'], resources: ['workers'], verbs: ['patch'] },
      { apiGroups: ['web.example.com'], resources: ['sites', 'shops'], verbs: ['patch'] },
    ]);
  });

  test('passes on listen.trustedProxies, and sets the rest of listen', async () => {
    const trustedProxies = ['10.0.0.0/8', 'fd00::/8'];
    const { data } = await find('ConfigMap/sluice', { config: { listen: { port: 1, trustedProxies } } });
    expect(parse(data['gateway.yaml']).listen).toMatchObject({ port: 8443, trustedProxies });
  });

  test('gives the Pods their priority, labels and affinity', async () => {
    const spec = { priorityClassName: 'high', affinity: { podAntiAffinity: {} } };
    const podLabels = { team: 'platform', 'app.kubernetes.io/name': 'other' };
    expect((await find('Deployment/sluice', { ...spec, podLabels })).spec.template).toMatchObject({
      metadata: { labels: { team: 'platform', 'app.kubernetes.io/name': 'sluice' } },
      spec,
    });
  });

  test('has listenPort wherever it has the port', async () => {
    const objects = await renderChart('sluice', { listenPort: 10_250, networkPolicy: { enabled: true } });
    const having = (port) =>
      objects.filter((it) => new RegExp(`: ?${port}\\b`).test(JSON.stringify(it))).map(({ kind }) => kind);
    expect([having('10250').sort(), having('8443')]).toEqual([
      ['ConfigMap', 'Deployment', 'NetworkPolicy'],
      [],
    ]);
  });
});

describe('values.schema.json', () => {
  const proxy = { serviceName: '{name}-web', port: 80 };
  const kind = (changes) => ({
    kinds: [
      {
        group: 'example.com',
        version: 'v1',
        resource: 'apps',
        dataPlane: { endpoints: { proxy } },
        ...changes,
      },
    ],
  });
  const endpoints = (endpoints) => kind({ dataPlane: { endpoints } });
  const kcp = { aggregation: false, kubernetes: { kcp: true } };

  /** What the gateway says of the config that the chart gives it when the schema is skipped. */
  async function load(config) {
    const objects = await renderChart('sluice', { config }, '--skip-schema-validation');
    return finishConfig(parse(objects.find((object) => object.kind === 'ConfigMap').data['gateway.yaml']));
  }

  test.each([
    ['an unknown key', { cacheSecond: 1 }],
    ['a number in quotes', { limits: { total: '5' } }],
    ['a number out of range', { cacheSeconds: -1 }],
    ['an unknown placeholder', { runtimeNamespace: 'sluice-{nam}' }],
    ['a workspace in capitals', { workspace: 'Main' }],
    ['a bad label value', { serviceLabels: { app: 'a b' } }],
    ['kcp with aggregation', { kubernetes: { kcp: true }, runtimeNamespace: '{workspace}' }],
    ['kcp without {workspace}', kcp],
    ['files beside kubernetes', { aggregation: false, files: { directory: '/a' } }],
    ['a reserved resource', kind({ resource: 'instances' })],
    ['a group with a version', kind({ group: 'example.com/v1' })],
    ['a namespaced kind without {namespace}', kind({ namespaced: true })],
    ['a kind with nothing to serve', kind({ dataPlane: undefined })],
    ['an endpoint with no port', endpoints({ proxy: { serviceName: 'web' } })],
    ['an endpoint with no Service', endpoints({ proxy: { port: 80 } })],
    ['an endpoint named exec', endpoints({ exec: proxy })],
  ])('refuses %s, as the gateway does', async (_title, config) => {
    await expect(load(config)).rejects.toThrow(/^config: /);
    await expect(renderChart('sluice', { config })).rejects.toThrow('specifications of the schema');
  });

  test.each([
    { replicaCount: 1 },
    { image: { tags: '1' } },
    { rbac: { namespace: ['a'] } },
    { tls: { enable: false } },
  ])('refuses the misspelt %j', async (values) => {
    await expect(renderChart('sluice', values)).rejects.toThrow('specifications of the schema');
  });

  test.each([
    ['an empty section', { limits: null }],
    ['settings that the chart overrides', { listen: { port: 'any' }, admin: { port: 1 }, kind: 'Other' }],
    ['kcp', { ...kcp, runtimeNamespace: '{workspace}--{name}' }],
    ['files', { aggregation: false, kubernetes: null, files: { directory: '/a' } }],
    [
      'a kind',
      kind({ namespaced: true, runtimeNamespace: '{namespace}', serviceLabels: { a: '', b: 'A_{name}' } }),
    ],
  ])('accepts %s, as the gateway does', async (_title, config) => {
    await expect(load(config)).resolves.toBeDefined();
    await expect(renderChart('sluice', { config })).resolves.toBeDefined();
  });
});

test.each([
  [2.9, undefined],
  [3, true],
])(
  'with a cacheSeconds of %d, the default of watch is %s, and the gateway has no warning',
  async (cacheSeconds, watch) => {
    const objects = await renderChart('sluice', { config: { cacheSeconds } });
    const settings = parse(objects.find(({ kind }) => kind === 'ConfigMap').data['gateway.yaml']);
    expect([settings.kubernetes.watch, warningsIn(finishConfig(settings))]).toEqual([watch, []]);
  },
);
