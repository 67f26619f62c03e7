import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { CHART_NAMESPACE, installChart } from '../support/cluster/chart.js';
import { startClusterWorld, startSluiceCluster, stopAll } from '../support/cluster/cluster-world.js';
import { addDeployment, idleSettings, NAMESPACE } from '../support/cluster/idle-deployments.js';
import { kubeconfigOf } from '../support/cluster/kubeconfig.js';
import { grant } from '../support/cluster/rbac.js';
import { GROUP, service, template } from '../support/gateway/manifests.js';
import { BAD_TOKEN, findLeak } from '../support/gateway/world.js';
import { assertOwnNetwork } from '../support/kubelet/sandbox.js';
import { certificate } from '../support/net/certificates.js';
import { send } from '../support/net/http.js';
import { findProgram, freePort, run, runSluice, scratch, until, write } from '../support/processes.js';

const SILENT_IP = '192.0.2.77';
const folder = scratch();
let cluster;
let world;
let app;
/** A release without aggregation or tokens, whose rights end at the namespace of `app`. */
let plain;
let count = 0;

const file = (content) => write(folder, `file-${++count}`, content);

function install(namespaces, { config, rbac, ...values } = {}) {
  return installChart(cluster, `sluice-case-${++count}`, {
    config: { aggregation: false, ...config },
    tls: { enabled: false },
    rbac: { namespaces, activityResources: ['apps'], ...rbac },
    ...values,
  });
}

/** Runs what the chart's test Pod would, with `changes` to the settings. */
async function check({ settings, find }, { kubernetes, ...changes } = {}) {
  const config = file({ ...settings, ...changes, kubernetes: { ...settings.kubernetes, ...kubernetes } });
  const { code, stdout, stderr } = await runSluice(find('Pod').spec.containers[0].args.with(2, config));
  expect(
    findLeak([stdout, stderr], [...Object.values(cluster.tokens), BAD_TOKEN, 'PRIVATE KEY']),
  ).toBeUndefined();
  return { code, stdout, stderr, failures: stdout.match(/^FAIL .*/gm) ?? [] };
}

const PASSES = { code: 0, failures: [], stderr: '' };
const failsWith = (...lines) => ({ code: 1, failures: lines.map((line) => expect.stringMatching(line)) });
const withKubeconfig = (kubeconfig) => check(plain, { kubernetes: { kubeconfig } });

beforeAll(async () => {
  cluster = await startSluiceCluster(['limited']);
  world = await startClusterWorld(cluster, { aggregation: true, kubernetes: { watch: true } });
  app = await world.add();
  await cluster.apply([{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: NAMESPACE } }]);
  plain = await install([app.namespace], { tokens: { enabled: false } });
});
afterAll(() => stopAll(world, cluster));

describe('with aggregation', () => {
  let apiService;
  const register = (spec) => cluster.apply([{ ...apiService, spec: { ...apiService.spec, ...spec } }]);
  const becomes = (status) =>
    until(async () => (await cluster.get(apiService)).status.conditions?.[0].status === status);

  /** The gateway has a new certificate, whose CA the APIService trusts. */
  async function checkWithCertificate(options) {
    const { cert, key } = certificate('sluice', { issuer: cluster.ca, ...options });
    await register({ caBundle: btoa(cluster.ca.cert) });
    return check(world.gateway.chart, { listen: { tls: { certFile: file(cert), keyFile: file(key) } } });
  }

  beforeAll(() => {
    apiService = world.gateway.chart.find('APIService');
    apiService.spec.service.port = world.gateway.port;
  });

  test('a missing APIService is named', async () => {
    expect(await check(world.gateway.chart)).toMatchObject(
      failsWith(/APIService v1alpha1.subresources.sluice.dev does not exist. Fix: create it/),
    );
  });

  test('an APIService without its Service is named', async () => {
    await register();
    await becomes('False');
    expect(await check(world.gateway.chart)).toMatchObject(
      failsWith(/not available: .*Fix: create the Service/),
    );
  });

  describe('and an APIService that is available', () => {
    beforeAll(async () => {
      const spec = { type: 'ExternalName', externalName: 'localhost' };
      await cluster.apply([service(apiService.spec.service.name, CHART_NAMESPACE, { spec })]);
      await becomes('True');
    });

    test('a right install passes, with nothing left untried', async () => {
      expect(await check(world.gateway.chart)).toMatchObject({
        ...PASSES,
        stdout: expect.stringMatching(/^ok +pod .*failed: 0, warnings: 0, not tried: 0$/ms),
      });
    });

    test('a wrong CA in the APIService is named', async () => {
      await register({ caBundle: btoa(cluster.frontProxyCa.cert) });
      expect(await check(world.gateway.chart)).toMatchObject(
        failsWith(/caBundle holds no valid CA .* CN=sluice-ca. Fix: put that CA in its spec.caBundle/),
      );
    });

    test('an expired certificate is named', async () => {
      const names = [`${apiService.spec.service.name}.${CHART_NAMESPACE}.svc`];
      expect(await checkWithCertificate({ names, days: -1 })).toMatchObject(
        failsWith(/expired at .*Fix: renew/),
      );
    });

    test('a certificate for another name is named', async () => {
      expect(await checkWithCertificate({ names: ['other.example'] })).toMatchObject(
        failsWith(/not for sluice-1.sluice.svc, .*Fix: reissue it/),
      );
    });
  });
});

test("a bare IP address leads to the gateway with the chart's own certificate", async () => {
  const port = await freePort();
  const values = { tls: { enabled: true }, publicUrl: `https://127.0.0.1:${port}` };
  const { chart } = await world.addGateway({ aggregation: false, listen: { port } }, { values });
  expect((await check(chart)).stdout).toMatch(/^ok +public-url .* leads to this gateway$/m);
});

describe.concurrent('the API server', () => {
  test('a wrong CA in the kubeconfig is named', async () => {
    const server = { server: cluster.url, 'certificate-authority-data': btoa(cluster.frontProxyCa.cert) };
    expect(await withKubeconfig(file(kubeconfigOf(server, { token: plain.token })))).toMatchObject(
      failsWith(
        /is not trusted: .*Fix: put that cluster's CA in the certificate-authority of kubernetes.kubeconfig/,
      ),
    );
  });

  test('a runtime cluster that cannot be reached is named', async () => {
    const server = `https://127.0.0.1:${await freePort()}`;
    const runtimeKubeconfig = cluster.kubeconfig({ token: plain.token }, server);
    expect(await check(plain, { kubernetes: { runtimeKubeconfig } })).toMatchObject(
      failsWith(
        /cannot be reached: .*ECONNREFUSED.*Fix: check the server's address in kubernetes.runtimeKubeconfig/,
      ),
    );
  });

  test('a rejected credential is named, and what depends on it is not tried', async () => {
    expect(await withKubeconfig(cluster.kubeconfig({ token: `${BAD_TOKEN}old` }))).toMatchObject({
      ...failsWith(/rejects the gateway's credential. Fix: give kubernetes.kubeconfig a current token/),
      stdout: expect.stringMatching(/^skip +right /m),
    });
  });
});

describe.concurrent('rights', () => {
  test('a missing one is named, with its namespace', async () => {
    const rules = [
      { apiGroups: [GROUP, 'discovery.k8s.io'], resources: ['*'], verbs: ['*'] },
      { apiGroups: [''], resources: ['services', 'pods'], verbs: ['*'] },
    ];
    await cluster.apply(grant('limited', rules));
    expect(await withKubeconfig(cluster.kubeconfig({ token: cluster.tokens.limited }))).toMatchObject(
      failsWith(`may not get secrets in ${app.namespace}, .*Fix: grant it to the gateway with a RoleBinding`),
    );
  });

  test("a Template's resource that the chart was not told of is named", async () => {
    expect(await check(await install([app.namespace], { rbac: { activityResources: [] } }))).toMatchObject(
      failsWith(/may not patch apps .*Template "app". Fix: .*rbac.activityResources/),
    );
  });

  test('settings that the rights were not made for are each named', async () => {
    const changes = { ...idleSettings({ afterSeconds: 60 }), decisionSeconds: 60 };
    const { failures } = await check(plain, { ...changes, kubernetes: { transport: 'apiserver' } });
    const purposes = failures.flatMap((line) => /, for (.*)\. Fix/.exec(line)[1].split(', '));
    expect(new Set(purposes)).toEqual(
      new Set(['transport apiserver', 'kubernetes.watch', 'decisionSeconds', 'idle', 'idle deployments']),
    );
  });

  const idle = idleSettings({ afterSeconds: 60 });
  const previews = { url: 'https://*.previews.example', keyFiles: [file('k'.repeat(32))] };

  test('one that tokens and previews both need is reported once', async () => {
    const { stdout } = await check(await install([NAMESPACE], { config: { previews } }));
    expect(stdout.match(/may .*(subjectaccessreviews|leases).*/g)).toEqual([
      expect.stringMatching(/may create subjectaccessreviews .* for previews, tokens$/),
      expect.stringMatching(
        /may get, list, watch, create, update, delete leases .* in sluice, for revocations$/,
      ),
    ]);
  });

  const nodes = { ...idle.kinds[0], group: 'node.k8s.io', resource: 'runtimeclasses', namespaced: false };
  const members = { path: 'status.members', field: 'state', equals: 'Ready' };
  test.each([
    ['no watch', { kubernetes: { watch: false } }],
    ['idle and decisionSeconds', { ...idle, decisionSeconds: 60 }],
    ['idle and services/proxy', { ...idle, kubernetes: { transport: 'apiserver', watch: true } }],
    ['previews', { previews, kubernetes: { watch: false } }],
    ['members', { kinds: [{ ...nodes, idle: undefined, members }], kubernetes: { watch: false } }],
  ])("the chart's are enough with %s", async (_, config) => {
    expect(await check(await install([NAMESPACE], { config }))).toMatchObject(PASSES);
  });
});

describe.concurrent('a Pod', () => {
  async function checkPodAt(backend, edit) {
    const { namespace } = await world.add({ backends: [backend], edit });
    return check(await install([namespace]));
  }

  test('dropped packets are named', async () => {
    assertOwnNetwork();
    // Frames for this address go to a device that is not theirs, which discards them.
    const input = `link add silent type veth peer name silent-peer
      link set silent up
      link set silent-peer up
      route add ${SILENT_IP}/32 dev silent
      neighbour add ${SILENT_IP} lladdr 02:00:00:00:00:77 dev silent\n`;
    expect(await run(findProgram('ip'), ['-batch', '-'], { input })).toMatchObject({ code: 0 });
    const silent = await world.add({ backends: [{ host: SILENT_IP, port: 8080 }] });
    const [checked, index] = await Promise.all([
      install([silent.namespace]).then(check),
      world.send(silent.at('?check=true'), { rejectUnauthorized: false }),
    ]);
    expect(checked).toMatchObject(failsWith(/packets are being dropped. Fix: .*NetworkPolicies/));
    expect(index.json.verbs.proxy.check.cause).toMatch(/a NetworkPolicy may be dropping/);
  });

  test('a refusal is told from that', async () => {
    expect(await checkPodAt({ host: world.host, port: await freePort() })).toMatchObject(
      failsWith(/refuses the connection. Fix: have its program listen/),
    );
  });

  test('one that fails confinement is not dialled, and that is no pass', async () => {
    const { stdout } = await checkPodAt(app.workload, ({ slice }) => delete slice.endpoints[0].targetRef);
    expect(stdout.match(/^\w+ +pod .*/gm)).toEqual([expect.stringMatching(/^skip +pod +not tried/)]);
  });
});

test('describe --check reports a suspended workload, and leaves it so', async () => {
  const gateway = await world.addGateway(idleSettings({ afterSeconds: 2 }), {
    rbac: { namespaces: [NAMESPACE] },
  });
  const deployment = await addDeployment(cluster, 'asleep');
  await deployment.suspended();
  const path = `/apis/subresources.sluice.dev/v1alpha1/namespaces/${NAMESPACE}/deployments/asleep?check=true`;
  const { json } = await send(gateway.url, path, { token: cluster.tokens.admin, rejectUnauthorized: false });
  expect([json.verbs.proxy.check.cause, (await deployment.read()).spec.replicas]).toEqual([
    'the workload is suspended; a call would wake it',
    0,
  ]);
});

test("with idle, the index still says why Faros' marker is not written", async () => {
  const idle = template('idle');
  idle.metadata.annotations['sluice.dev/idle'] = '{"afterSeconds":600}';
  await cluster.apply([idle]);
  const unmarked = await world.add({ template: 'idle', status: { runtimeRef: null } });
  expect((await world.send(unmarked.at(), { rejectUnauthorized: false })).json.activity).toMatchObject({
    recorded: false,
    reason: 'status.runtimeRef is not set',
  });
});

test('a Template with idle needs rights that the chart grants only when told', async () => {
  expect(await check(plain)).toMatchObject(
    failsWith(/may not patch instances .*Fix: .*idle.instances.enabled/),
  );
});

test('a missing CRD is named', async () => {
  await cluster.kubectl(['delete', 'crd', `templates.${GROUP}`]);
  expect(await check(plain)).toMatchObject(
    failsWith(/has no templates in .*Fix: run "kubectl apply -f config\/crds"/),
  );
});

test("neither the Service nor the disruption budget selects the chart's test Pod", () => {
  const { labels } = plain.find('Pod').metadata;
  const selectors = [
    plain.find('Service').spec.selector,
    plain.find('PodDisruptionBudget').spec.selector.matchLabels,
  ];
  for (const selector of selectors) expect(labels).not.toMatchObject(selector);
});
