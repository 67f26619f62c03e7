import { CustomObjectsApi } from '@kubernetes/client-node';
import type { Config } from '../../config/config.js';
import type { Kind } from '../../contract/object-ref.js';
import type { ApiServer } from '../../kube/api-server.js';
import { apiOf, unlessNotFound } from './kubernetes-api.js';
import { reportOn, type Status } from './report.js';

const { ok, warn, fail } = reportOn('crd');

/** The config less the built-in kind, where every kind has `pods` and the cluster lacks that one's API. The chart does the same. */
export async function withoutUnusedKind(control: ApiServer, config: Config): Promise<Config> {
  const { catalog, kinds, kubernetes } = config;
  if (!catalog.templates || kubernetes?.kcp || kinds.length === 0 || !kinds.every(({ pods }) => pods))
    return config;
  const served = await apiOf(CustomObjectsApi, control)
    .getAPIResources(catalog.templates.kind)
    .catch(unlessNotFound);
  if (served !== undefined) return config;
  const configured = new Map([...catalog.kinds].filter(([, kind]) => kind.contract));
  return { ...config, catalog: { ...catalog, kinds: configured, templates: undefined } };
}

/** By discovery, which needs no right to CRDs and also knows the built-in kinds. */
export async function checkCrds(control: ApiServer, config: Config): Promise<void> {
  const templates = config.catalog.templates?.kind;
  // On kcp the others are served in tenants' workspaces.
  const kinds = config.kubernetes?.kcp ? [] : config.catalog.kinds.values();
  for (const kind of [templates, ...kinds])
    if (kind) await checkServed(control, kind, config.kinds.length > 0);
}

async function checkServed(control: ApiServer, kind: Kind, hasOtherKinds: boolean): Promise<Status> {
  const { group, version, resource, namespaced } = kind;
  const name = `${resource} in ${group}/${version}`;
  const served = await apiOf(CustomObjectsApi, control)
    .getAPIResources({ group, version })
    .catch(unlessNotFound);
  if (typeof served === 'string')
    return fail(`cannot look for ${name}: ${served}`, 'check that this API is up, and open to discovery');
  const found = served?.resources?.find((entry) => entry.name === resource);
  if (!found) {
    const problem = `the API server has no ${name}`;
    if (kind.contract)
      return fail(problem, 'install its CRD, or correct its group, version and resource in kinds');
    const fix = 'run "kubectl apply -f config/crds"';
    return hasOtherKinds ? warn(`${problem}, so only kinds are served`, fix) : fail(problem, fix);
  }
  if (found.namespaced === namespaced) return ok(`the API server has ${name}`);
  return fail(
    `${name} are ${namespaced ? 'not ' : ''}namespaced`,
    kind.contract
      ? `set namespaced to ${!namespaced} for them in kinds`
      : 'replace the CRD with the one in config/crds',
  );
}
