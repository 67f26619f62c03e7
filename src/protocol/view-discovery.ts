// What kubectl asks an API server before anything else, as the Pod views answer it.

const subresource = (name: string, kind: string, verbs: string[]): object => ({
  name: `pods/${name}`,
  singularName: '',
  namespaced: true,
  kind,
  verbs,
});

export const READ_VERBS = ['get', 'list', 'watch'];

export const POD_RESOURCES = [
  {
    name: 'pods',
    singularName: 'pod',
    namespaced: true,
    kind: 'Pod',
    verbs: READ_VERBS,
    shortNames: ['po'],
    categories: ['all'],
  },
  subresource('exec', 'PodExecOptions', ['create', 'get']),
  subresource('log', 'Pod', ['get']),
  subresource('portforward', 'PodPortForwardOptions', ['create', 'get']),
];

const DOCUMENTS = {
  // The version of Kubernetes whose Pod API the view follows. The official clients require every field.
  '/version': {
    major: '1',
    minor: '34',
    gitVersion: 'v1.34.0+sluice',
    gitCommit: '',
    gitTreeState: '',
    buildDate: '',
    goVersion: '',
    compiler: '',
    platform: '',
  },
  '/api': { kind: 'APIVersions', versions: ['v1'], serverAddressByClientCIDRs: [] },
  '/apis': { kind: 'APIGroupList', apiVersion: 'v1', groups: [] },
  '/api/v1': {
    kind: 'APIResourceList',
    groupVersion: 'v1',
    resources: POD_RESOURCES,
  },
};

const BY_PATH = new Map(
  Object.entries(DOCUMENTS).map(([path, document]) => [path, JSON.stringify(document)]),
);

/** The JSON at a path below the view's root, if that is one of discovery. */
export function viewDiscoveryAt(path: string): string | undefined {
  return BY_PATH.get(path.replace(/\/$/, ''));
}
