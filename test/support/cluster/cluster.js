import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { join } from 'node:path';
import { startKubelet } from '../kubelet/kubelet.js';
import { assertOwnNetwork } from '../kubelet/sandbox.js';
import { certificate } from '../net/certificates.js';
import { send } from '../net/http.js';
import { findProgram, freePort, run, scratch, start, until, write } from '../processes.js';

const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    { level: 'None', users: ['admin', 'system:apiserver'] },
    { level: 'None', resources: [{ group: '', resources: ['services/proxy'] }] },
    { level: 'Metadata' },
  ],
};

const PLURALS = {
  Endpoints: 'endpoints',
  Sandbox: 'sandboxes',
  ValidatingAdmissionPolicy: 'validatingadmissionpolicies',
};

export function pathOf({ apiVersion, kind, metadata }) {
  const resource = PLURALS[kind] ?? `${kind.toLowerCase()}s`;
  const scope = metadata.namespace ? `/namespaces/${metadata.namespace}` : '';
  return `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}${scope}/${resource}/${metadata.name}`;
}

/** An API server then takes more memory and less CPU, which is what a test machine lacks. */
const GO_ENV = { ...process.env, GOGC: '300' };

const ADVERTISED_IP = '192.0.2.10';
/** Of the Service `kubernetes`. */
const SERVICE_IP = '198.51.100.1';

const CONTROLLERS = [
  'deployment-controller',
  'replicaset-controller',
  'statefulset-controller',
  'daemonset-controller',
  'job-controller',
  'cronjob-controller',
  'endpoints-controller',
  'endpointslice-controller',
  'namespace-controller',
  'garbage-collector-controller',
  'serviceaccount-controller',
  'root-ca-certificate-publisher-controller',
];

/**
 * A real etcd and kube-apiserver, with RBAC and a token for each of `users`.
 * With `images`, it also runs Pods of those images: see kubelet.js. Without, there is no controller.
 * `startNode(cluster, images, { host, port })` starts another node in the stand-in's place, and gives `{ stop() }`.
 * The API server calls a node at its InternalIP, with a certificate from `cluster.ca` for `system:masters`.
 * Any other option is a flag of the API server.
 */
export async function startCluster(users = [], { images, startNode, ...extraFlags } = {}) {
  const runsPods = Boolean(images || startNode);
  if (runsPods) assertOwnNetwork();
  const folder = scratch();
  const tokens = Object.fromEntries(
    ['admin', ...users].map((user) => [user, randomBytes(16).toString('hex')]),
  );
  const tokenLines = Object.entries(tokens).map(
    ([user, token]) => `${token},${user},uid-${user},${user === 'admin' ? 'system:masters' : 'tenants'}`,
  );
  const ca = certificate('cluster-ca');
  const frontProxyCa = certificate('front-proxy-ca');
  const serving = certificate('apiserver', {
    issuer: ca,
    names: ['127.0.0.1', 'apiserver', ADVERTISED_IP, SERVICE_IP],
  });
  const frontProxy = certificate('front-proxy', { issuer: frontProxyCa });
  const kubeletClient = certificate('kubelet-client', { issuer: ca, organization: 'system:masters' });
  const [etcdPort, peerPort, port] = [await freePort(), await freePort(), await freePort()];
  const url = `https://127.0.0.1:${port}`;
  const flags = (named) => Object.entries(named).map(([name, value]) => `--${name}=${value}`);

  const etcd = start(
    findProgram('etcd'),
    flags({
      'data-dir': join(folder, 'etcd'),
      'listen-client-urls': `http://127.0.0.1:${etcdPort}`,
      'advertise-client-urls': `http://127.0.0.1:${etcdPort}`,
      'listen-peer-urls': `http://127.0.0.1:${peerPort}`,
      'unsafe-no-fsync': true,
      'log-level': 'error',
    }),
  );
  const servingKey = write(folder, 'serving.key', serving.key);
  const apiServerFlags = flags({
    'etcd-servers': `http://127.0.0.1:${etcdPort}`,
    // Pods need an address for the API server, and an account. There is no kube-proxy to route a Service's IP.
    ...(runsPods
      ? { 'bind-address': '0.0.0.0', 'enable-aggregator-routing': true }
      : { 'bind-address': '127.0.0.1', 'disable-admission-plugins': 'ServiceAccount' }),
    'advertise-address': ADVERTISED_IP,
    'secure-port': port,
    'tls-cert-file': write(folder, 'serving.crt', serving.cert),
    'tls-private-key-file': servingKey,
    'client-ca-file': write(folder, 'ca.crt', ca.cert),
    'token-auth-file': write(folder, 'tokens.csv', tokenLines.join('\n')),
    'authorization-mode': 'RBAC',
    'allow-privileged': true,
    'service-account-key-file': servingKey,
    'service-account-signing-key-file': servingKey,
    'service-account-issuer': 'https://kubernetes.default.svc',
    'service-cluster-ip-range': '198.51.100.0/24',
    'endpoint-reconciler-type': 'none',
    'audit-policy-file': write(folder, 'audit-policy.json', AUDIT_POLICY),
    'audit-log-path': join(folder, 'audit.log'),
    'requestheader-client-ca-file': write(folder, 'front-proxy-ca.crt', frontProxyCa.cert),
    'requestheader-allowed-names': 'front-proxy',
    'requestheader-username-headers': 'X-Remote-User',
    'requestheader-uid-headers': 'X-Remote-Uid',
    'requestheader-group-headers': 'X-Remote-Group',
    'requestheader-extra-headers-prefix': 'X-Remote-Extra-',
    'proxy-client-cert-file': write(folder, 'front-proxy.crt', frontProxy.cert),
    'proxy-client-key-file': write(folder, 'front-proxy.key', frontProxy.key),
    'kubelet-preferred-address-types': 'InternalIP',
    'kubelet-client-certificate': write(folder, 'kubelet-client.crt', kubeletClient.cert),
    'kubelet-client-key': write(folder, 'kubelet-client.key', kubeletClient.key),
    ...extraFlags,
  });
  const agent = new Agent({ ca: ca.cert, keepAlive: true });

  const cluster = {
    url,
    ca,
    frontProxy,
    frontProxyCa,
    tokens,
    folder,
    etcd,

    async startApiServer() {
      cluster.apiServer = start(findProgram('kube-apiserver'), apiServerFlags, { env: GO_ENV });
      await until(async () => {
        if (cluster.apiServer.child.exitCode !== null)
          throw new Error(etcd.stderr + cluster.apiServer.stderr);
        return (await cluster.call('GET', '/readyz').catch(() => {}))?.status === 200;
      });
    },

    call: (method, path, body, type = 'application/json') =>
      send(url, path, { method, body, agent, token: tokens.admin, headers: { 'Content-Type': type } }),

    async mustCall(...args) {
      const { status, text, json } = await cluster.call(...args);
      if (status >= 300) throw new Error(`${args[0]} ${args[1]}: ${text}`);
      return json;
    },

    /** Creates or updates each object, and its status. */
    async apply(objects) {
      for (const { status, ...object } of objects) {
        const path = pathOf(object);
        await cluster.mustCall(
          'PATCH',
          `${path}?fieldManager=test&force=true`,
          object,
          'application/apply-patch+yaml',
        );
        if (status)
          await cluster.mustCall('PATCH', `${path}/status`, { status }, 'application/merge-patch+json');
      }
    },

    get: (object) => cluster.mustCall('GET', pathOf(object)),
    reaches: (object, condition) =>
      until(async () =>
        (await cluster.get(object)).status?.conditions?.some(
          ({ type, status }) => type === condition && status === 'True',
        ),
      ),
    remove: (object) => cluster.mustCall('DELETE', pathOf(object)),

    async kubectl(args, options) {
      const admin = cluster.kubeconfig({ token: tokens.admin });
      const result = await run(
        findProgram('kubectl'),
        ['--kubeconfig', admin, '--cache-dir', folder, ...args],
        options,
      );
      if (result.code !== 0) throw new Error(result.stderr);
      return result.stdout;
    },

    /** Writes a kubeconfig with the given `user` block, and gives its path. */
    kubeconfig(user, server = url) {
      return write(folder, `kubeconfig-${randomBytes(4).toString('hex')}`, {
        apiVersion: 'v1',
        kind: 'Config',
        'current-context': 'test',
        contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
        clusters: [{ name: 'test', cluster: { server, 'certificate-authority': 'ca.crt' } }],
        users: [{ name: 'test', user }],
      });
    },

    /** The `user` block of a kubeconfig for someone who has only a client certificate. */
    certificateUser(name, organization) {
      const { cert, key } = certificate(name, { issuer: ca, organization });
      return { 'client-certificate-data': btoa(cert), 'client-key-data': btoa(key) };
    },

    /** Every call that a gateway has made, from the API server's audit log. */
    gatewayCalls() {
      const events = readFileSync(join(folder, 'audit.log'), 'utf8').split('\n').slice(0, -1).map(JSON.parse);
      return events.filter((event) => event.userAgent === 'sluice');
    },

    async stop() {
      await cluster.kubelet?.stop();
      agent.destroy();
      await Promise.all([cluster.controllers, cluster.apiServer, etcd].map((it) => it?.stop('SIGKILL')));
    },
  };
  await cluster.startApiServer();
  if (runsPods) {
    cluster.controllers = start(
      findProgram('kube-controller-manager'),
      flags({
        kubeconfig: cluster.kubeconfig({ token: tokens.admin }),
        controllers: CONTROLLERS.join(),
        'root-ca-file': join(folder, 'ca.crt'),
        'leader-elect': false,
        'secure-port': 0,
      }),
    );
    cluster.kubelet = await (startNode ?? startKubelet)(cluster, images, { host: ADVERTISED_IP, port });
    // No Pod is admitted until its namespace has an account.
    await until(async () => {
      if (cluster.controllers.child.exitCode !== null) throw new Error(cluster.controllers.stderr);
      return (await cluster.call('GET', '/api/v1/namespaces/default/serviceaccounts/default')).status === 200;
    });
  }
  return cluster;
}
