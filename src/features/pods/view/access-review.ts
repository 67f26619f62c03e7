import type { Caller } from '../../../contract/caller.js';
import { textAt } from '../../../contract/dot-path.js';
import { isLabel, isObjectName } from '../../../contract/names.js';
import { Outage, Refusal } from '../../../contract/refusal.js';
import type { Call } from '../../../core/call/call.js';
import type { Core } from '../../../core/core.js';
import { readWholeBody } from '../../../core/relay/request-body.js';
import { parseJson } from '../../../protocol/body.js';
import { READ_VERBS } from '../../../protocol/view-discovery.js';
import { shownAs, type View } from './address.js';
import { discoveryAt } from './discovery.js';
import { lookUp } from './lookup.js';
import { fieldsOf, protobufObjectIn } from './protobuf.js';
import { SUBRESOURCES } from './subresources.js';
import { Viewer } from './viewer.js';
import type { Workload } from './workloads.js';

export const REVIEW_PATH = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
const MAX_BODY_BYTES = 16 * 1024;

/** In the order of their numbers in protobuf. */
const OF_RESOURCE = ['namespace', 'verb', 'group', 'version', 'resource', 'subresource', 'name'] as const;
const OF_PATH = ['path', 'verb'] as const;

type Attributes<Keys extends readonly string[]> = Record<Keys[number], string>;

interface Spec {
  readonly resourceAttributes: Attributes<typeof OF_RESOURCE>;
  readonly nonResourceAttributes: Attributes<typeof OF_PATH>;
}

/** `kubectl auth can-i`: whether that call would be allowed in this view. */
export async function serveReview(call: Call, caller: Caller, view: View, core: Core): Promise<void> {
  const spec = specIn(await readWholeBody(call, MAX_BODY_BYTES, core.config.limits.headSeconds * 1000));
  const { path, verb } = spec.nonResourceAttributes;
  const allowed = path
    ? verb === 'get' && discoveryAt(path, view) !== undefined
    : await Viewer.run(caller, view, core, (viewer) => allows(viewer, spec.resourceAttributes));
  const asked = path
    ? { nonResourceAttributes: spec.nonResourceAttributes }
    : { resourceAttributes: spec.resourceAttributes };
  const review = { apiVersion: 'authorization.k8s.io/v1', kind: 'SelfSubjectAccessReview', metadata: {} };
  if (call.isOpen) call.respondJson(201, JSON.stringify({ ...review, spec: asked, status: { allowed } }));
}

async function allows(viewer: Viewer, attributes: Spec['resourceAttributes']): Promise<boolean> {
  const { verb, group, resource, subresource, name } = attributes;
  const namespace = attributes.namespace || undefined;
  const shown = shownAs(group, resource, viewer.view);
  const verbs = subresource ? ['get', ...(subresource === 'log' ? [] : ['create'])] : READ_VERBS;
  const isOffered =
    verbs.includes(verb) && (!subresource || (shown === 'pods' && SUBRESOURCES.includes(subresource)));
  if (!shown || !isOffered || !isLabel(namespace ?? 'all') || !isObjectName(name || 'any')) return false;
  // Anyone may list, and gets what they may see.
  if (!name && !subresource && verb !== 'get') return true;

  let workloads: readonly Workload[];
  if (shown === 'pods' && name) workloads = await ownersOf(viewer, namespace ?? 'default', name);
  else if (typeof shown === 'string') workloads = await viewer.listed(namespace);
  else
    workloads = (await viewer.listed(namespace, [shown])).filter(
      ({ ref }) => ref.name === (name || ref.name),
    );
  if (!subresource) return workloads.length > 0;
  for (const workload of workloads) if (await viewer.mayUse(workload, subresource)) return true;
  return false;
}

async function ownersOf(viewer: Viewer, namespace: string, name: string): Promise<readonly Workload[]> {
  try {
    return (await lookUp(viewer, namespace, name)).workloads;
  } catch (error) {
    if (error instanceof Refusal && !(error instanceof Outage) && error.code !== 401) return [];
    throw error;
  }
}

function specIn(body: Buffer): Spec {
  const object = protobufObjectIn(body);
  const json = object ? undefined : parseJson(body);
  const spec = fieldsOf(fieldsOf(object).get(2));
  const read = <Keys extends readonly string[]>(
    keys: Keys,
    key: keyof Spec,
    number: number,
  ): Attributes<Keys> => {
    const fields = fieldsOf(spec.get(number));
    const textOf = (name: string, index: number): string =>
      fields.get(index + 1)?.toString() ?? textAt(json, `spec.${key}.${name}`) ?? '';
    return Object.fromEntries(keys.map((name, index) => [name, textOf(name, index)])) as Attributes<Keys>;
  };
  return {
    resourceAttributes: read(OF_RESOURCE, 'resourceAttributes', 1),
    nonResourceAttributes: read(OF_PATH, 'nonResourceAttributes', 2),
  };
}
