import type { Logger } from 'pino';
import type { Config } from '../../config/config.js';
import type { KubernetesSettings } from '../../config/schema.js';
import { messageOf } from '../../contract/refusal.js';
import { ApiServer } from '../../kube/api-server.js';
import { ApiCollection } from '../../kube/collection.js';
import { Informers } from '../../kube/informers.js';
import { Kubeconfig } from '../../kube/kubeconfig.js';
import type { RuntimeObject, Source } from '../source.js';
import { KubernetesAuthorizer } from './authorizer.js';
import { getCollection, KubernetesStore, pathOf } from './store.js';
import { KubernetesWatchedRights } from './watch/rights.js';
import { KubernetesWatchedStore } from './watch/store.js';
import { Watches } from './watch/watches.js';
import { ObjectWriter } from './writer.js';

const AUTHENTICATION_CONFIG_MAP =
  '/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication';

const MAX_WATCH_CALLS = 64;

/** Two clients of one API server. A queue of lookups must not make a watch lapse, which would bring more lookups. */
interface Clients {
  readonly lookups: ApiServer;
  readonly watches: ApiServer;
}

export async function openKubernetesSource(
  settings: KubernetesSettings,
  config: Config,
  log: Logger,
): Promise<Source> {
  const { limits, cacheSeconds, decisionMs } = config;
  const apiCalls = new Map<string, number>();
  const servers: ApiServer[] = [];
  const open = async (key: 'kubeconfig' | 'runtimeKubeconfig'): Promise<Clients> => {
    try {
      const warn = (warning: string): void => log.warn({ warning }, `check kubernetes.${key}`);
      const kubeconfig = Kubeconfig.forGateway(settings[key], warn);
      const lookups = await ApiServer.open(kubeconfig, limits.lookups, apiCalls);
      const watches = config.watches ? await ApiServer.open(kubeconfig, MAX_WATCH_CALLS, apiCalls) : lookups;
      servers.push(lookups, watches);
      return { lookups, watches };
    } catch (error) {
      throw new Error(`kubernetes.${key}: ${messageOf(error)}; point it at a working kubeconfig`);
    }
  };
  const ofControl = await open('kubeconfig');
  const ofRuntime = settings.runtimeKubeconfig ? await open('runtimeKubeconfig') : ofControl;
  const [control, runtime] = [ofControl.lookups, ofRuntime.lookups];
  const store = new KubernetesStore(control, runtime, config, cacheSeconds * 1000);
  const informers = new Informers((resource, namespace) => {
    const { watches } = resource.isOfRuntime ? ofRuntime : ofControl;
    return new ApiCollection(watches, { step: 'resolve', path: pathOf(resource, namespace) });
  });
  const watches = config.watches ? new Watches(informers, config, log) : undefined;
  const watched = watches && new KubernetesWatchedStore(control, runtime, config, watches);
  const rightsMs = Math.min(cacheSeconds * 1000, decisionMs);
  return {
    authorizer: new KubernetesAuthorizer(control, settings.kcp, rightsMs, watched?.noteRead.bind(watched)),
    store,
    watching: watched && {
      store: watched,
      rights: decisionMs > rightsMs ? new KubernetesWatchedRights(watches, watched, config) : undefined,
      hasStarted: () => watches.hasStarted(),
      statuses: () => watches.statuses(),
      bytes: () => watches.bytes,
    },
    informers,
    runtime,
    controlPlane: {
      access: () => control.accessForCallers(),
      authenticationConfigMap: () =>
        control.asGateway({ step: 'authenticate', path: AUTHENTICATION_CONFIG_MAP }),
    },
    writer: settings.kcp ? undefined : new ObjectWriter(control),
    apiCalls,
    // Whoever is allowed a collection may see all of it, unless they are allowed only one member.
    collection: (ref, token) =>
      new ApiCollection(control, getCollection(ref, settings.kcp), token, !ref.kind.members),
    annotate: (object, annotations) => annotate(runtime, object, annotations),
    async close() {
      watches?.close();
      await Promise.all([...new Set(servers)].map((server) => server.close()));
    },
  };
}

async function annotate(runtime: ApiServer, object: RuntimeObject, annotations: object): Promise<void> {
  const { apiVersion, namespace, resource, name } = object;
  const path = `/apis/${apiVersion}/namespaces/${namespace}/${resource}/${name}`;
  const body = { metadata: { annotations } };
  const patched = await runtime.asGateway({ step: 'relay', method: 'PATCH', path, body });
  if (!patched) throw new Error(`${resource} "${name}" does not exist in namespace "${namespace}"`);
}
