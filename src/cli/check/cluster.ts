import type { X509Certificate } from 'node:crypto';
import { type Config, watchedNamespaces } from '../../config/config.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { coreRights, type Install, type Right } from '../../core/rights.js';
import { FEATURES } from '../../gateway/config.js';
import type { ApiServer } from '../../kube/api-server.js';
import { ApiCollection } from '../../kube/collection.js';
import { getCollection, KubernetesStore } from '../../sources/kubernetes/store.js';
import { checkAggregation } from './aggregation.js';
import { checkApiServer } from './api-server.js';
import { findBound } from './bindings.js';
import { checkCrds, withoutUnusedKind } from './crds.js';
import { checkPods } from './pods.js';
import { reportOn } from './report.js';
import { checkRight, eachOnce } from './rights.js';
import { takeSample } from './sample.js';

/** The checks that need an API server. `namespaces` are the runtime namespaces, if the operator has named them. */
export async function checkCluster(
  config: Config,
  chain: readonly X509Certificate[],
  namespaces: readonly string[] | undefined,
): Promise<void> {
  const control = await checkApiServer(config, 'kubeconfig');
  const runtime = config.kubernetes?.runtimeKubeconfig
    ? await checkApiServer(config, 'runtimeKubeconfig')
    : control;
  try {
    if (control && runtime)
      return await checkWith({ control, runtime }, config, chain, namespaces ?? watchedNamespaces(config));
    for (const subject of ['crd', 'right', 'aggregation', 'pod'] as const)
      if (subject !== 'aggregation' || config.aggregation)
        reportOn(subject).skip('not tried, since an API server cannot be used');
  } finally {
    for (const server of new Set([control, runtime])) await server?.close();
  }
}

async function checkWith(
  servers: Record<'control' | 'runtime', ApiServer>,
  given: Config,
  chain: readonly X509Certificate[],
  listed: readonly string[] | undefined,
): Promise<void> {
  const { control, runtime } = servers;
  const config = await withoutUnusedKind(control, given);
  const store = new KubernetesStore(control, runtime, config, 0);
  const collection = (ref: ObjectRef): ApiCollection => new ApiCollection(control, getCollection(ref, false));

  await checkCrds(control, config);
  const sample = await takeSample(config, { store, collection }, listed);
  const install = { config, templates: sample.templates, runtimeNamespaces: listed };
  const sign = rightsOf(install).find(({ cluster }) => cluster === 'runtime');
  const runtimeNamespaces = sign ? await findBound(runtime, sign, sample, listed) : listed;
  for (const right of eachOnce(rightsOf({ ...install, runtimeNamespaces })))
    if (right.namespaces?.length !== 0) await checkRight(servers[right.cluster], right);
  if (config.kubernetes?.kcp)
    reportOn('right').skip(
      "not tried: on kcp, CRDs and rights in tenants' workspaces cannot be seen from here",
    );
  if (config.aggregation) await checkAggregation(control, chain);
  await checkPods(config, store, sample);
}

function rightsOf(install: Install): Right[] {
  const ofFeatures = FEATURES.flatMap((feature) => [...(feature.rights?.(install) ?? [])]);
  return [...coreRights(install), ...ofFeatures];
}
