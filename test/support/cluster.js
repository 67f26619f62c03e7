import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { join } from 'node:path';
import { certificate } from './certificates.js';
import { send } from './http.js';
import { findProgram, freePort, run, scratch, start, until, write } from './processes.js';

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

function pathOf({ apiVersion, kind, metadata }) {
  const resource = kind === 'Endpoints' ? 'endpoints' : `${kind.toLowerCase()}s`;
  const scope = metadata.namespace ? `/namespaces/${metadata.namespace}` : '';
  return `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}${scope}/${resource}/${metadata.name}`;
}

/** A real etcd and kube-apiserver, with RBAC and a token for each of `users`. There is no kubelet or controller. */
export async function startCluster(users = []) {
  const folder = scratch();
  const tokens = Object.fromEntries(
    ['admin', ...users].map((user) => [user, randomBytes(16).toString('hex')]),
  );
  const tokenLines = Object.entries(tokens).map(
    ([user, token]) => `${token},${user},uid-${user},${user === 'admin' ? 'system:masters' : 'tenants'}`,
  );
  const ca = certificate('cluster-ca');
  const frontProxyCa = certificate('front-proxy-ca');
  const serving = certificate('apiserver', { issuer: ca, names: ['127.0.0.1'] });
  const frontProxy = certificate('front-proxy', { issuer: frontProxyCa });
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
    'bind-address': '127.0.0.1',
    'advertise-address': '192.0.2.10',
    'secure-port': port,
    'tls-cert-file': write(folder, 'serving.crt', serving.cert),
    'tls-private-key-file': servingKey,
    'client-ca-file': write(folder, 'ca.crt', ca.cert),
    'token-auth-file': write(folder, 'tokens.csv', tokenLines.join('\n')),
    'authorization-mode': 'RBAC',
    'service-account-key-file': servingKey,
    'service-account-signing-key-file': servingKey,
    'service-account-issuer': 'https://kubernetes.default.svc',
    'service-cluster-ip-range': '198.51.100.0/24',
    'disable-admission-plugins': 'ServiceAccount',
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
  });
  const agent = new Agent({ ca: ca.cert, keepAlive: true });

  const cluster = {
    url,
    ca,
    frontProxy,
    frontProxyCa,
    tokens,
    folder,

    async startApiServer() {
      cluster.apiServer = start(findProgram('kube-apiserver'), apiServerFlags);
      await until(async () => {
        if (cluster.apiServer.child.exitCode !== null) throw new Error(cluster.apiServer.stderr);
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
      agent.destroy();
      await Promise.all([cluster.apiServer.stop('SIGKILL'), etcd.stop('SIGKILL')]);
    },
  };
  await cluster.startApiServer();
  return cluster;
}
