import type { X509Certificate } from 'node:crypto';
import { type Config, watchedNamespaces } from '../../config/config.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { coreRights } from '../../core/rights.js';
import { FEATURES } from '../../gateway/config.js';
import type { ApiServer } from '../../kube/api-server.js';
import { ApiCollection } from '../../kube/collection.js';
import { getCollection, KubernetesStore } from '../../sources/kubernetes/store.js';
import { checkAggregation } from './aggregation.js';
import { checkApiServer } from './api-server.js';
import { checkCrds } from './crds.js';
import { type Finding, findingsAbout } from './finding.js';
import { checkPods } from './pods.js';
import { checkRight } from './rights.js';
import { takeSample } from './sample.js';

interface Servers {
  readonly control: ApiServer;
  readonly runtime: ApiServer;
}

/** The checks that need an API server. `namespaces` are the runtime namespaces, if the operator has named them. */
export async function* checkCluster(
  config: Config,
  chain: readonly X509Certificate[],
  namespaces: readonly string[] | undefined,
): AsyncGenerator<Finding> {
  const control = yield* checkApiServer(config, 'kubeconfig');
  const runtime = config.kubernetes?.runtimeKubeconfig
    ? yield* checkApiServer(config, 'runtimeKubeconfig')
    : control;
  try {
    if (control && runtime) {
      yield* checkWith({ control, runtime }, config, chain, namespaces ?? watchedNamespaces(config));
      return;
    }
    for (const subject of [
      'crd',
      'right',
      ...(config.aggregation ? (['aggregation'] as const) : []),
      'pod',
    ] as const)
      yield findingsAbout(subject).skip('not tried, since an API server cannot be used');
  } finally {
    for (const server of new Set([control, runtime])) await server?.close();
  }
}

async function* checkWith(
  servers: Servers,
  config: Config,
  chain: readonly X509Certificate[],
  namespaces: readonly string[] | undefined,
): AsyncGenerator<Finding> {
  const { control, runtime } = servers;
  const store = new KubernetesStore(control, runtime, config, 0);
  const collection = (ref: ObjectRef): ApiCollection => new ApiCollection(control, getCollection(ref, false));

  yield* checkCrds(control, config);
  const sample = yield* takeSample(config, { store, collection }, watchedNamespaces(config));
  const install = { config, templates: sample.templates, runtimeNamespaces: namespaces };
  const ofFeatures = FEATURES.flatMap((feature) => [...(feature.rights?.(install) ?? [])]);
  for (const right of [...coreRights(install), ...ofFeatures])
    yield await checkRight(servers[right.cluster], right);
  if (config.kubernetes?.kcp)
    yield findingsAbout('right').skip(
      "not tried: on kcp, CRDs and rights in tenants' workspaces cannot be seen from here",
    );
  if (config.aggregation) yield* checkAggregation(control, chain);
  yield* checkPods(config, store, sample);
}
