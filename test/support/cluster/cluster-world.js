import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { startGateway } from '../gateway/gateway.js';
import { GROUP, RULES, service, template } from '../gateway/manifests.js';
import { equip } from '../gateway/world.js';
import { ROOT } from '../processes.js';
import { CHART_NAMESPACE, installChart } from './chart.js';
import { startCluster } from './cluster.js';
import { grant } from './rbac.js';

export const POD_IP = '192.0.2.10';
export const OTHER_POD_IP = '192.0.2.11';

let releases = 0;

/** A CRD that takes any fields. */
export function looseCrd(group, version, kind, scope) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: version, served: true, storage: true, schema, subresources: { status: {} } }];
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope, names: { kind, plural }, versions },
  };
}

export const runtimeObject = (name, namespace) => ({
  apiVersion: `${GROUP}/v1alpha1`,
  kind: 'App',
  metadata: { name, namespace },
});

export function pod(name, namespace, ip, spec = {}) {
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, namespace },
    spec: { containers: [{ name: 'main', image: 'none' }], ...spec },
    status: { phase: 'Running', podIP: ip, podIPs: [{ ip }] },
  };
}

/** Adds what controllers would make for these objects: namespaces, runtime objects, Pods and Endpoints. */
function withControllers(objects) {
  const ofKind = (kind) => objects.filter((object) => object.kind === kind);
  const slices = ofKind('EndpointSlice');
  const pods = slices
    .filter(({ metadata }) => !ofKind('Pod').some((given) => given.metadata.name === metadata.name))
    .map(({ metadata, endpoints }) => pod(metadata.name, metadata.namespace, endpoints[0].addresses[0]));
  const endpoints = ofKind('Service').map(({ metadata: { name, namespace } }) => ({
    apiVersion: 'v1',
    kind: 'Endpoints',
    metadata: { name, namespace },
    subsets: slices
      .filter(({ metadata }) => metadata.labels['kubernetes.io/service-name'] === name)
      .filter(({ endpoints }) => endpoints[0].conditions?.ready !== false)
      .map(({ ports, endpoints: [{ addresses, targetRef }] }) => ({
        ports,
        addresses: [{ ip: addresses[0], targetRef }],
      })),
  }));
  const runtime = ofKind('Service').map(({ metadata }) => runtimeObject(metadata.name, metadata.namespace));
  const namespaces = [...new Set(objects.map(({ metadata }) => metadata.namespace).filter(Boolean))];
  const made = namespaces.map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }));
  return [...made, ...runtime, ...pods, ...endpoints, ...objects];
}

/** A cluster with Sluice's CRDs and the users of `RULES`. */
export async function startSluiceCluster(moreUsers = []) {
  const cluster = await startCluster([...Object.keys(RULES), ...moreUsers]);
  const folder = join(ROOT, 'config/crds');
  const shipped = readdirSync(folder).map((name) => parse(readFileSync(join(folder, name), 'utf8')));
  const crds = [...shipped, looseCrd(GROUP, 'v1alpha1', 'App', 'Namespaced')];
  await cluster.apply(crds);
  for (const crd of crds) await cluster.reaches(crd, 'Established');
  await cluster.apply([template(), ...Object.entries(RULES).flatMap(([user, rules]) => grant(user, rules))]);
  return cluster;
}

/**
 * A gateway on the Kubernetes source, as the chart would run it. `settings` go into the chart's `config`, and
 * `options.values` beside that. Each gateway is a release with keys of its own: start a replica from `chart.settings`.
 */
export async function startClusterWorld(cluster, settings = {}, options) {
  const gateways = [];
  const world = equip({
    cluster,
    gateways,
    tokens: cluster.tokens,
    host: POD_IP,
    namespaceOf: (name) => `sluice-${name}`,
    async addGateway({ listen, ...more } = {}, { rbac, idle, values: moreValues, ...options } = {}) {
      const { kubeconfig, ...kubernetes } = { watch: false, ...settings.kubernetes, ...more.kubernetes };
      const config = { aggregation: false, ...settings, ...more, kubernetes };
      const values = {
        config,
        tls: { enabled: config.aggregation },
        rbac: { activityResources: ['apps'], ...rbac },
        idle,
        ...moreValues,
      };
      const chart = await installChart(cluster, `sluice-${++releases}`, values);
      Object.assign(chart.settings.listen, listen);
      if (kubeconfig) chart.settings.kubernetes.kubeconfig = kubeconfig;
      gateways.push(Object.assign(await startGateway(chart.settings, options), { chart }));
      return gateways.at(-1);
    },
    apply: (objects) => cluster.apply(withControllers(objects)),
    remove: cluster.remove,
  });
  world.gateway = await world.addGateway({}, options);
  return world;
}

/** Puts a world's gateway behind the aggregation layer, and gives the name of its release. */
export async function aggregate({ cluster, gateway }) {
  const apiService = gateway.chart.find('APIService');
  apiService.spec.service.port = gateway.port;
  const release = apiService.spec.service.name;
  // There is no Pod, so the Service leads to the process.
  const spec = { type: 'ExternalName', externalName: 'localhost' };
  await cluster.apply([service(release, CHART_NAMESPACE, { spec }), apiService]);
  await cluster.reaches(apiService, 'Available');
  return release;
}

/** Stops each, even if one throws. */
export async function stopAll(first, ...rest) {
  try {
    await first?.stop();
  } finally {
    if (rest.length > 0) await stopAll(...rest);
  }
}
