import type { Caller } from '../../../contract/caller.js';
import type { Contract } from '../../../contract/contract.js';
import { annotationOf, isRecord, type Manifest, textAt, walk } from '../../../contract/dot-path.js';
import { labelSelectorOf } from '../../../contract/labels.js';
import { isLabel, isObjectName } from '../../../contract/names.js';
import { type Kind, type ObjectRef, objectRefOf, type Templates } from '../../../contract/object-ref.js';
import { MissingResource, MissingRight, Outage, Refusal } from '../../../contract/refusal.js';
import { scopeOf } from '../../../contract/token-scope.js';
import type { Core } from '../../../core/core.js';
import type { DecisionContext } from '../../../core/decision/context.js';
import type { Selectable } from '../../../sources/object-store.js';
import { clock } from '../../../support/clock.js';
import type { View } from './address.js';

const MAX_OBJECTS_ON_KCP = 500;
/** How long a cluster that serves no Templates to the gateway is not asked again. */
const NO_TEMPLATES_MS = 30_000;

/** An object that has `pods`, before anything else is known of it. */
export interface Served {
  readonly ref: ObjectRef;
  readonly contract: Contract;
  /** Where it is shown. A cluster-scoped one is in whichever namespace is asked for. */
  readonly namespace: string;
}

export interface Workload extends Served {
  readonly object: Manifest;
}

/** All that is kept of an object before its caller's right is known. No tenant can make it large. */
interface Entry {
  readonly name: string;
  /** Its own, or those of its members. */
  readonly namespaces: readonly string[];
  readonly template: string | undefined;
  /** Of a Template. */
  readonly hasPods: boolean;
}

const selectables = new WeakMap<Kind, Selectable<Entry>>();
const noTemplatesUntil = new WeakMap<Templates, number>();

/** The view's objects in one namespace or in all, whoever may see them. */
export async function servedObjects(
  { kinds, workspace }: View,
  namespace: string | undefined,
  caller: Caller,
  context: DecisionContext,
  core: Core,
): Promise<Served[]> {
  const lists = await core.limiter.map(caller, kinds, async (kind) => {
    const found: Served[] = [];
    const within = objectRefOf(kind, workspace, kind.namespaced ? namespace : undefined, '');
    const isKcp = core.config.kubernetes?.kcp;
    const isInNamespace = kind.namespaced || kind.members !== undefined;
    for (const entry of await (isKcp ? listAsCaller(within, caller, core) : listAsGateway(within, context))) {
      const contract = kind.contract ?? (await contractOf(entry, context));
      if (!contract?.pods || !isObjectName(entry.name)) continue;
      for (const shownIn of isInNamespace ? entry.namespaces : [namespace ?? 'default']) {
        const ref = objectRefOf(kind, workspace, isInNamespace ? shownIn : undefined, entry.name);
        if (shownIn === (namespace ?? shownIn)) found.push({ ref, contract, namespace: shownIn });
      }
    }
    return found;
  });
  return lists.flat();
}

async function listAsGateway(
  { kind, namespace }: ObjectRef,
  context: DecisionContext,
): Promise<readonly Entry[]> {
  if (!kind.contract && !(await hasTemplateWithPods(context))) return [];
  try {
    return await context.lookups.select(selectableOf(kind), namespace);
  } catch (error) {
    if (error instanceof MissingResource) return [];
    throw error;
  }
}

/** On kcp the gateway can list no tenant's objects, unless it has the rights that Sluice tokens need. */
async function listAsCaller(within: ObjectRef, caller: Caller, { source }: Core): Promise<readonly Entry[]> {
  if (caller.type !== 'token' && scopeOf(caller)?.workspace !== within.workspace) return [];
  const query = { limit: MAX_OBJECTS_ON_KCP, labelSelector: labelSelectorOf(within.kind.selector) };
  const page = await source
    .collection(within, caller.type === 'token' ? caller.token : undefined)
    .page(query)
    .catch((error: unknown) => {
      if (!(error instanceof Refusal) || (error.code !== 403 && error.code !== 404)) throw error;
    });
  if (page?.continue)
    throw new Refusal(400, 'limit', `the view shows at most ${MAX_OBJECTS_ON_KCP} objects of a kind`);
  return page?.items.map((object) => entryOf(within.kind, object)) ?? [];
}

/** So that a cluster with many Instances, none of which has `pods`, need not list them. */
async function hasTemplateWithPods({ config, lookups }: DecisionContext): Promise<boolean> {
  const { templates } = config.catalog;
  if (!templates || config.files || clock.now() < (noTemplatesUntil.get(templates) ?? 0)) return false;
  try {
    return (await lookups.select(selectableOf(templates.kind), undefined)).some(({ hasPods }) => hasPods);
  } catch (error) {
    if (!(error instanceof MissingRight)) throw error;
    noTemplatesUntil.set(templates, clock.now() + NO_TEMPLATES_MS);
    return false;
  }
}

function selectableOf(kind: Kind): Selectable<Entry> {
  const from = selectables.get(kind) ?? {
    resource: kind,
    namespaced: kind.namespaced,
    labels: kind.selector,
    convert: (object: Manifest) => entryOf(kind, object),
  };
  selectables.set(kind, from);
  return from;
}

function entryOf({ members }: Kind, object: Manifest): Entry {
  const template = walk(object, 'spec.template');
  const ofMembers = members && walk(object, members.path);
  const namespaces = isRecord(ofMembers) ? Object.keys(ofMembers) : [textAt(object, 'metadata.namespace')];
  return {
    name: textAt(object, 'metadata.name') ?? '',
    namespaces: namespaces.filter(isLabel),
    template: isObjectName(template) ? template : undefined,
    hasPods: Boolean(annotationOf(object, 'sluice.dev/pods')),
  };
}

/** An Instance whose Template is missing or broken is not shown. A call of its verbs says what is wrong. */
async function contractOf({ template }: Entry, { lookups }: DecisionContext): Promise<Contract | undefined> {
  if (template === undefined) return undefined;
  return lookups.contract(template).catch((error: unknown) => {
    if (error instanceof Refusal && !(error instanceof Outage)) return undefined;
    throw error;
  });
}
