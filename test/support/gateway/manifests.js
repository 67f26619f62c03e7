export const GROUP = 'infrastructure.faros.sh';
const apiVersion = `${GROUP}/v1alpha1`;
const web = { servicePath: 'status.serviceRef', port: 'http' };

/** A Template with one verb for each thing that a contract can say. */
export function template(name = 'app', spec = {}) {
  return {
    apiVersion,
    kind: 'Template',
    metadata: { name, annotations: { 'sluice.dev/tcp-verbs': 'portforward, main/db' } },
    spec: {
      instanceCRD: { group: GROUP, version: 'v1alpha1', resource: 'apps', kind: 'App' },
      dataPlane: {
        runtimeNamespacePath: 'status.runtimeNamespace',
        tokenSecretPath: 'status.controlSecretRef',
        endpoints: {
          status: { fromStatus: true },
          proxy: { ...web, methods: ['get', 'HEAD', 'Post', 'PUT', 'DELETE'], upgrade: true },
          api: { ...web, upstreamPath: '/v1', methods: ['GET', 'POST'] },
          log: { ...web, upstreamPath: '/logs', stream: true },
          portforward: { ...web, port: 'tcp', upgrade: true },
        },
        components: {
          main: {
            exec: {},
            endpoints: {
              sync: { ...web, upstreamPath: '/sync', methods: ['POST'] },
              restart: { ...web, upstreamPath: '/restart', methods: ['POST'] },
              process: { ...web, upstreamPath: '/status' },
              log: { ...web, upstreamPath: '/logs', stream: true },
              db: { ...web, port: 'tcp', upgrade: true },
            },
          },
        },
      },
      ...spec,
    },
  };
}

export const SERVICE_PORTS = { http: 80, tcp: 5432, exec: 7071 };
export const controlToken = (name) => `control-token-of-${name}`;

export function service(name, namespace, { labels, spec } = {}) {
  const ports = Object.entries(SERVICE_PORTS).map(([name, port]) => ({ name, port }));
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name, namespace, labels },
    spec: spec ?? { ports },
  };
}

export function secret(name, namespace, token, { type = 'Opaque', labels } = {}) {
  const data = { token: Buffer.from(`${token}\n`).toString('base64') };
  return { apiVersion: 'v1', kind: 'Secret', metadata: { name, namespace, labels }, type, data };
}

/** `backend` is a `host` with a `port`, and optionally a `tcpPort` and an `execPort`. */
export function portsOf({ port, tcpPort = port, execPort = port }) {
  return Object.entries({ http: port, tcp: tcpPort, exec: execPort }).map(([name, port]) => ({ name, port }));
}

export function slice(name, namespace, serviceName, backend, endpoint = {}) {
  return {
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: { name, namespace, labels: { 'kubernetes.io/service-name': serviceName } },
    addressType: 'IPv4',
    ports: portsOf(backend),
    endpoints: [{ addresses: [backend.host], targetRef: { kind: 'Pod', name, namespace }, ...endpoint }],
  };
}

export function instance(name, namespace, { template = 'app', status } = {}) {
  return {
    apiVersion,
    kind: 'Instance',
    metadata: { name, generation: 1 },
    spec: { template },
    status: {
      phase: 'Ready',
      observedGeneration: 1,
      conditions: [{ type: 'Ready', status: 'True', observedGeneration: 1 }],
      runtimeNamespace: namespace,
      serviceRef: { name },
      controlSecretRef: { name, namespace },
      runtimeRef: { apiVersion, resource: 'apps', namespace, name },
      ...status,
    },
  };
}

/** An Instance with its Service and Secret, and an EndpointSlice for each backend. */
export function instanceWithRuntime(name, namespace, backends, options) {
  return [
    instance(name, namespace, options),
    service(name, namespace),
    secret(name, namespace, controlToken(name)),
    ...backends.map((backend, index) => slice(`${name}-${index}`, namespace, name, backend)),
  ];
}

export const RULES = {
  owner: [
    { apiGroups: [GROUP], resources: ['instances'], verbs: ['get'] },
    { apiGroups: [GROUP], resources: ['*'], verbs: ['create'] },
  ],
  reader: [{ apiGroups: [GROUP], resources: ['instances'], verbs: ['get'] }],
  nobody: [],
};
