import type { Config } from '../config/config.js';
import { type Contract, checkMethod, type Verb, verbName } from '../contract/contract.js';
import { annotationOf, isRecord, type Manifest, walk } from '../contract/dot-path.js';
import { missingLabel } from '../contract/labels.js';
import { contractNamed, type Kind, type ObjectRef, objectRefOf } from '../contract/object-ref.js';
import { Refusal, type Step } from '../contract/refusal.js';
import { confineSecret, confineService } from '../core/confinement/confine.js';
import { templateNameOf } from '../core/confinement/resolve.js';
import {
  type CheckContext,
  type CheckedReads,
  confineVerb,
  type Described,
  findContract,
  transportOf,
} from '../core/decision/checks.js';
import { FEATURES } from '../gateway/config.js';
import type { Manifests } from '../sources/files/manifests.js';
import { podsTargetOf, servedVerbs } from './render-pods.js';

/** One verb of one instance, an instance that has none, or what a feature says of an instance. */
export interface RenderedRoute {
  readonly instance: string;
  readonly verb?: string;
  readonly methods?: readonly string[];
  readonly target?: string;
  readonly refusal?: { readonly code: number; readonly step: Step; readonly message: string };
  /** A mistake that refuses no call. */
  readonly problem?: string;
}

/** Where each verb leads, by the server's own checks, less those that need a caller or a running Pod. */
export async function renderRoutes(manifests: Manifests, config: Config): Promise<RenderedRoute[]> {
  const context = { config, transport: transportOf(config), lookups: readsFrom(manifests, config) };
  const routes: RenderedRoute[] = [];
  for (const kind of config.catalog.kinds.values()) {
    for (const { namespace, name, object } of manifests.objectsOf(kind)) {
      if (missingLabel(object, kind.selector)) continue;
      for (const ref of refsOf(kind, namespace, name, object, config))
        routes.push(...(await routesOf(ref, object, manifests, context)));
    }
  }
  return routes;
}

/** Input with no Services at all, or no Secrets, has simply left them out. They are then not checked. */
function readsFrom(manifests: Manifests, { catalog }: Config): CheckedReads {
  return {
    contract: async (name) => contractNamed(name, manifests.template(name), catalog),
    servicePort: async (target) =>
      manifests.has('services')
        ? confineService(target, manifests.find('services', target.namespace, target.service))
        : { name: String(target.port), number: Number(target.port), family: undefined },
    token: async (target) =>
      manifests.has('secrets') && target.secret
        ? confineSecret(target, manifests.find('secrets', target.namespace, target.secret))
        : undefined,
  };
}

export function refsOf(
  kind: Kind,
  namespace: string | undefined,
  name: string,
  object: Manifest,
  config: Config,
): ObjectRef[] {
  // On kcp, an object says which logical cluster it was read from.
  const cluster = annotationOf(object, 'kcp.io/cluster');
  const workspace = config.catalog.workspace ?? (typeof cluster === 'string' ? cluster : config.workspace);
  const members = kind.members && walk(object, kind.members.path);
  const namespaces = kind.members ? Object.keys(isRecord(members) ? members : {}) : [namespace];
  return (namespaces.length > 0 ? namespaces : [undefined]).map((each) =>
    objectRefOf(kind, workspace, each, name),
  );
}

async function routesOf(
  ref: ObjectRef,
  object: Manifest,
  manifests: Manifests,
  context: CheckContext & { readonly config: Config },
): Promise<RenderedRoute[]> {
  const { kind, namespace, name } = ref;
  const instance = [kind.resource, namespace, name].filter(Boolean).join('/');
  if (kind.members && namespace === undefined)
    return [{ instance, target: `no members at ${kind.members.path}` }];

  let contract: Contract;
  try {
    const template = kind.contract ? undefined : manifests.template(templateNameOf(object));
    // Such an instance has no verb to be refused.
    if (template && !walk(template, 'spec.dataPlane') && !annotationOf(template, 'sluice.dev/pods'))
      return [{ instance, target: 'no data plane' }];
    contract = await findContract(ref, object, context);
  } catch (error) {
    return [{ instance, refusal: refusalOf(error) }];
  }

  const described = { ref, object, contract };
  const rendering = (await servedVerbs(described, context)).map(async ([address, verb]) => {
    const route = { instance, verb: verbName(address), methods: verb.methods };
    try {
      return { ...route, target: await targetOf(described, route.verb, verb, context) };
    } catch (error) {
      return { ...route, refusal: refusalOf(error) };
    }
  });
  const routes: RenderedRoute[] = await Promise.all(rendering);
  for (const { text, problem } of FEATURES.flatMap(
    (each) => each.explain?.(contract, context.config) ?? [],
  )) {
    if (text) routes.push({ instance, target: text });
    if (problem) routes.push({ instance, problem: `${contract.owner}: ${problem}` });
  }
  return routes;
}

async function targetOf(
  described: Described,
  name: string,
  declared: Verb,
  context: CheckContext,
): Promise<string> {
  if (declared.type === 'status') return 'the status';
  if (declared.isOfPods) return podsTargetOf(described, declared, context);
  if (declared.type === 'tunnel') checkMethod(declared, name, 'GET', 'websocket');
  const { verb, target } = await confineVerb(described, declared, context);
  const address = `${target.namespace}/${target.service}:${target.port}`;
  if (verb.type === 'tunnel') return `${address} (TCP)`;
  const right =
    verb.type === 'files' ? `, for callers with rights on ${described.ref.kind.resource}/files` : '';
  return `${address}${verb.upstreamPath}${target.secret ? ` (token from ${target.secret})` : ''}${right}`;
}

function refusalOf(error: unknown): RenderedRoute['refusal'] {
  if (!(error instanceof Refusal)) throw error;
  return { code: error.code, step: error.step, message: error.message };
}
