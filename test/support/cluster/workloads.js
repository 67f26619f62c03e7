// Unmodified workloads for the tests of `pods`. They need only an image named `busybox`, so a real node runs them too.

import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { startGateway } from '../gateway/gateway.js';
import { certificate } from '../net/certificates.js';
import { send } from '../net/http.js';
import { findProgram, run, runSluice, scratch, start, until, write } from '../processes.js';
import { installChart } from './chart.js';
import { examplePath } from './examples.js';
import { grant } from './rbac.js';

export const NAMESPACE = 'team-a';
export const API = '/apis/subresources.sluice.dev/v1alpha1';
export const VIEW = `${API}/podviews/all/proxy`;
export const ENABLED = { 'sluice.dev/enabled': 'true' };
/** In every place of a Pod that the view must not show. */
export const HIDDEN = 'not-for-tenants';
export const USERS = ['alice', 'bob', 'carol', 'dave', 'erin', 'leaver'];

const RESOURCES = { apps: ['deployments', 'statefulsets', 'daemonsets'], batch: ['jobs', 'cronjobs'] };
const RIGHTS = { log: ['get'], exec: ['create'], portforward: ['create'], proxy: ['get', 'create'] };

/** The right to get workloads, and to use `verbs` on them. Nobody may list, or has a right to Pods. */
export function rulesFor(verbs = Object.keys(RIGHTS), resourceNames = undefined) {
  return Object.entries(RESOURCES).flatMap(([group, resources]) =>
    [['', ['get']], ...verbs.map((verb) => [`/${verb}`, RIGHTS[verb]])].map(([suffix, allowed]) => ({
      apiGroups: [group],
      resources: resources.map((resource) => resource + suffix),
      verbs: allowed,
      resourceNames,
    })),
  );
}

export const grantIn = (user, rules, namespace = NAMESPACE) => grant(user, rules, { namespace });

export const container = (name, script, more) => ({
  name,
  image: 'busybox',
  imagePullPolicy: 'IfNotPresent',
  command: ['sh', '-c', script],
  ...more,
});

const podTemplate = (name, containers, spec) => ({
  metadata: { labels: { app: name }, annotations: { note: HIDDEN } },
  // A shell ignores SIGTERM as PID 1.
  spec: { terminationGracePeriodSeconds: 1, containers, ...spec },
});

export function deployment(name, containers, { replicas = 1, namespace = NAMESPACE, labels, ...spec } = {}) {
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, namespace, labels: { ...ENABLED, ...labels } },
    spec: {
      replicas,
      selector: { matchLabels: { app: name } },
      template: podTemplate(name, containers, spec),
    },
  };
}

const jobSpec = (name, script) => ({
  backoffLimit: 0,
  template: podTemplate(name, [container('main', script)], { restartPolicy: 'Never' }),
});

const batch = (kind, name, spec) => ({
  apiVersion: 'batch/v1',
  kind,
  metadata: { name, namespace: NAMESPACE, labels: ENABLED },
  spec,
});

const POD_NAME = { name: 'POD', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } };

/** Serves its Pod's name on 8080, and "inside" on two loopback ports, of which it declares 9100. */
export const webContainer = (name) =>
  container(
    'app',
    `: ${HIDDEN}; mkdir -p /tmp/www /tmp/inside; echo $POD > /tmp/www/index.html; echo inside > /tmp/inside/index.html
     httpd -p 127.0.0.1:9000 -h /tmp/inside; httpd -p 127.0.0.1:9100 -h /tmp/inside
     echo "${name} runs in $POD"; exec httpd -f -p 8080 -h /tmp/www`,
    {
      env: [POD_NAME, { name: 'PASSWORD', value: HIDDEN }],
      ports: [{ containerPort: 9100 }, { name: 'http', containerPort: 8080 }],
      readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 },
    },
  );

export const sleeper = (name, more) => container(name, `echo "${name} is up"; exec sleep 9999`, more);

export const WORKLOADS = {
  shop: deployment('shop', [webContainer('shop'), sleeper('helper')], {
    replicas: 2,
    initContainers: [container('prepare', 'echo prepared')],
    volumes: [{ name: HIDDEN, emptyDir: {} }],
  }),
  billing: deployment('billing', [webContainer('billing')]),
  crasher: deployment('crasher', [
    container('app', 'echo "about to crash"; echo "last words" > /dev/termination-log; exit 3'),
  ]),
  broken: deployment('broken', [sleeper('app', { image: 'no-such-image', imagePullPolicy: 'Never' })]),
  unsafe: deployment('unsafe', [sleeper('app', { securityContext: { privileged: true } })]),
  migrate: batch('Job', 'migrate', jobSpec('migrate', 'echo migrated')),
  nightly: batch('CronJob', 'nightly', {
    schedule: '0 0 1 1 *',
    suspend: true,
    jobTemplate: { spec: jobSpec('nightly', 'echo "nightly ran"') },
  }),
  impostor: {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'shop-impostor', namespace: NAMESPACE, labels: { app: 'shop' } },
    spec: podTemplate('shop', [sleeper('app')]).spec,
  },
};

/** No Pod is admitted until its namespace has an account. */
export async function prepareNamespace(cluster, name = NAMESPACE) {
  await cluster.apply([{ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }]);
  await until(
    async () =>
      (await cluster.call('GET', `/api/v1/namespaces/${name}/serviceaccounts/default`)).status === 200,
  );
}

/** The Pods with the label `app`, oldest first, as the cluster's admin sees them. */
export async function podsOf(cluster, app, inNamespace = NAMESPACE) {
  const { items } = await cluster.mustCall(
    'GET',
    `/api/v1/namespaces/${inNamespace}/pods?labelSelector=app%3D${app}`,
  );
  return items.filter(({ metadata }) => metadata.ownerReferences && !metadata.deletionTimestamp);
}

export const isReady = (pod) =>
  pod.status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');

export function readyPods(cluster, app, count = 1, { inNamespace, timeoutMs = 240_000 } = {}) {
  return until(async () => {
    const pods = (await podsOf(cluster, app, inNamespace)).filter(isReady);
    return pods.length === count && pods;
  }, timeoutMs);
}

/**
 * Starts `WORKLOADS`, and waits until each is in the state that it is there for. alice may use them all, bob and leaver
 * only `shop`, carol may only get them, dave may do all but exec, and erin has no right.
 */
export async function addWorkloads(cluster) {
  await prepareNamespace(cluster);
  await cluster.apply([
    ...Object.values(WORKLOADS),
    ...grantIn('alice', rulesFor()),
    ...['bob', 'leaver'].flatMap((user) => grantIn(user, rulesFor(undefined, ['shop']))),
    ...grantIn('carol', rulesFor([])),
    ...grantIn('dave', rulesFor(['log', 'portforward', 'proxy'])),
  ]);
  await cluster.kubectl(['create', 'job', 'by-hand', '--from', 'cronjob/nightly', '-n', NAMESPACE]);
  const reaches = (app, test) =>
    until(async () => (await podsOf(cluster, app)).some(({ status }) => test(status)), 240_000);
  await Promise.all([
    ...Object.entries({ shop: 2, billing: 1, unsafe: 1 }).map(([app, count]) =>
      readyPods(cluster, app, count),
    ),
    ...['migrate', 'nightly'].map((app) => reaches(app, ({ phase }) => phase === 'Succeeded')),
    reaches('crasher', (status) => status.containerStatuses?.[0].lastState.terminated),
    reaches('broken', (status) => /Image/.test(status.containerStatuses?.[0].state.waiting?.reason)),
  ]);
}

/** Puts the agent into a Deployment that has no replica yet, and gives it one. It needs an image named `sluice`. */
export async function inject(cluster, name, container) {
  const kubectl = (...args) => cluster.kubectl(['-n', NAMESPACE, ...args]);
  const input = await kubectl('get', 'deploy', name, '-o', 'json');
  const { stdout, stderr } = await runSluice(['inject', '-', '--image', 'sluice', '--container', container], {
    input,
  });
  const file = write(scratch(), 'patch.yaml', stdout || stderr);
  await kubectl('apply', '-f', file, '-l', `sluice.dev/deployment=${name}`);
  await kubectl('patch', 'deploy', name, '--patch-file', file);
  await kubectl('scale', 'deploy', name, '--replicas', '1');
}

/** Stock kubectl in the view, for each user. `kubeconfigOf(user)` gives a file. */
export function tenantsOf(kubeconfigOf) {
  const cache = scratch();
  const argsOf = (user, args) => [
    '--kubeconfig',
    kubeconfigOf(user),
    '--cache-dir',
    cache,
    '-n',
    NAMESPACE,
    ...args,
  ];
  return {
    kubeconfigOf,
    kubectl: (user, args, options) => run(findProgram('kubectl'), argsOf(user, args), options),
    startKubectl: (user, args) => start(findProgram('kubectl'), argsOf(user, args)),
  };
}

export const exampleValues = (file = 'values.yaml') =>
  parse(readFileSync(examplePath('workloads', file), 'utf8'), { merge: true });

let releases = 0;

/**
 * A gateway outside the cluster, with the rights that the chart gives it for the example's values.
 * `settings` go into the chart's `config`. Callers reach its own port.
 */
export async function startWorkloadsGateway(cluster, settings = {}, more = {}) {
  const { config, rbac } = exampleValues();
  const values = { config: { ...config, ...settings }, rbac: { ...rbac, namespaces: [NAMESPACE] }, ...more };
  const chart = await installChart(cluster, `workloads-${++releases}`, values);
  const folder = scratch();
  const { cert, key } = certificate('gateway', { issuer: cluster.ca, names: ['127.0.0.1'] });
  chart.settings.listen.tls = {
    certFile: write(folder, 'tls.crt', cert),
    keyFile: write(folder, 'tls.key', key),
  };
  const gateway = await startGateway(chart.settings);
  const kubeconfigOf = (user) => cluster.kubeconfig({ token: cluster.tokens[user] }, gateway.url + VIEW);
  const optionsOf = (user, options) => ({ ca: cluster.ca.cert, token: cluster.tokens[user], ...options });
  return Object.assign(gateway, tenantsOf(kubeconfigOf), {
    chart,
    optionsOf,
    /** `path` is as `deployments/shop/log`. */
    call: (user, path, options) => send(gateway.url, pathOf(path), optionsOf(user, options)),
    view: (user, path, options) => send(gateway.url, VIEW + path, optionsOf(user, options)),
  });
}

export const pathOf = (path, inNamespace = NAMESPACE) => `${API}/namespaces/${inNamespace}/${path}`;
