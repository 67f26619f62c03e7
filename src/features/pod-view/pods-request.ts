import type { Caller } from '../../contract/caller.js';
import type { Collection, PageQuery } from '../../contract/collection.js';
import { labelSelectorOf } from '../../contract/labels.js';
import { type Kind, type ObjectRef, objectRefOf } from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';
import { parseFieldSelector, parseLabelSelector } from '../../contract/selectors.js';
import { scopeOf } from '../../contract/token-scope.js';
import type { Core } from '../../core/core.js';
import { digits, type PodForm } from '../../protocol/pod-view.js';
import { podRef, type ViewAddress } from './address.js';
import { type Read, scheduleIn } from './show-pods.js';

/** A list or a watch of objects as Pods. */
export interface PodsRequest {
  /** It has a name if the selectors pick one, and a namespace if that is reviewed. */
  readonly ref: ObjectRef;
  /** Where the Pods are shown. */
  readonly namespace: string | undefined;
  readonly form: PodForm;
  /** The kind's own terms are among the labels. */
  readonly selectors: { readonly labelSelector: string; readonly fieldSelector: string };
}

export type AllowedCollection = { readonly collection: Collection; readonly read: Read };

/** The most objects that a list holds in memory at once. */
export const PAGE_SIZE = 100;

export function podsRequestOf(address: ViewAddress, query: URLSearchParams, form: PodForm): PodsRequest {
  const fieldSelector = query.get('fieldSelector') ?? '';
  const own = query.get('labelSelector')?.trim() ?? '';
  // By itself, so that nothing in it can run into the kind's own terms.
  parseLabelSelector(own);
  const labelSelector = [labelSelectorOf(address.kind.selector), own].filter(Boolean).join(',');
  const ref = podRef(address, parseFieldSelector(fieldSelector).name ?? '');
  return { ref, namespace: address.pods?.namespace, form, selectors: { labelSelector, fieldSelector } };
}

/** A token for one object lists that object alone, as if its name had been asked for. */
export function narrowedFor(caller: Caller, request: PodsRequest): PodsRequest {
  const { ref, selectors } = request;
  const object = scopeOf(caller)?.object;
  if (object?.resource !== ref.kind.resource || ref.name !== '') return request;
  const namespace = ref.namespace ?? object.namespace;
  const fieldSelector = [`metadata.name=${object.name}`, selectors.fieldSelector].filter(Boolean).join(',');
  return {
    ref: objectRefOf(ref.kind, ref.workspace, namespace, object.name),
    namespace: request.namespace ?? namespace,
    form: request.form,
    selectors: { ...selectors, fieldSelector },
  };
}

/** Throws unless the caller has their own right to that verb. Gives the objects, as the caller may read them. */
export async function allowCollection(
  caller: Caller,
  { ref, form }: PodsRequest,
  verb: 'list' | 'watch',
  core: Core,
): Promise<AllowedCollection> {
  const read: Read = (task) => core.planner.read(caller, ref.workspace, task);
  await read(({ lookups }) => lookups.require(caller, ref, { verb }));
  if (form !== 'Pod') form.showsIdle = scheduleIn(core, ref.kind.contract) !== undefined;
  // A member's right is in one namespace, where the API server would not let them read a cluster-scoped object.
  const token = caller.type === 'token' && !ref.kind.members ? caller.token : undefined;
  return { collection: core.source.collection(ref, token), read };
}

export function pageQueryOf(query: URLSearchParams, { members }: Kind): PageQuery {
  const token = query.get('continue') || undefined;
  const limit = Number(digits(query, 'limit')) || Infinity;
  // The newest version satisfies any other match.
  const resourceVersion =
    query.get('resourceVersionMatch') === 'Exact' ? digits(query, 'resourceVersion') : undefined;
  if (!members) return { limit, continue: token, resourceVersion };
  // A continue token holds an object's name, which may be one that has no member in the caller's namespace.
  if (token) throw new Refusal(400, 'parse', 'a list of members comes whole, so it takes no continue token');
  return { limit: Infinity, resourceVersion };
}
