import type { Caller } from '../../../contract/caller.js';
import type { Contract } from '../../../contract/contract.js';
import { annotationOf, isRecord, type Manifest, textAt, walk } from '../../../contract/dot-path.js';
import { labelSelectorOf } from '../../../contract/labels.js';
import { isLabel, isObjectName } from '../../../contract/names.js';
import { type Kind, objectRefOf, type Templates } from '../../../contract/object-ref.js';
import { MissingResource, MissingRight, Outage, Refusal } from '../../../contract/refusal.js';
import { trimObject } from '../../../contract/trim.js';
import type { Core } from '../../../core/core.js';
import type { Described } from '../../../core/decision/checks.js';
import type { DecisionContext } from '../../../core/decision/context.js';
import type { Selectable } from '../../../sources/object-store.js';
import { clock } from '../../../support/clock.js';
import type { View } from './address.js';

const MAX_OBJECTS_ON_KCP = 500;
/** How long a cluster that serves no Templates to the gateway is not asked again. */
const NO_TEMPLATES_MS = 30_000;

/** An object that has `pods`. */
export interface Workload extends Described {
  /** Where it is shown. A cluster-scoped one is in whichever namespace is asked for. */
  readonly namespace: string;
}

const selectables = new WeakMap<Kind, Selectable<Manifest>>();
const noTemplatesUntil = new WeakMap<Templates, number>();

/** The view's objects in one namespace or in all, whoever may see them. */
export async function servedWorkloads(
  { kinds, workspace }: View,
  namespace: string | undefined,
  caller: Caller,
  context: DecisionContext,
  core: Core,
): Promise<Workload[]> {
  const lists = await core.limiter.map(caller, kinds, async (kind) => {
    const found: Workload[] = [];
    const within = objectRefOf(kind, workspace, kind.namespaced ? namespace : undefined, '');
    const objects = core.config.kubernetes?.kcp
      ? await listAsCaller(within, caller, core)
      : await listAsGateway(within, context);
    for (const object of objects) {
      const contract = kind.contract ?? (await contractOf(object, context));
      const name = textAt(object, 'metadata.name');
      if (!contract?.pods || !isObjectName(name)) continue;
      for (const shownIn of namespacesOf(kind, object, namespace)) {
        const ref = objectRefOf(kind, workspace, kind.namespaced || kind.members ? shownIn : undefined, name);
        found.push({ ref, object, contract, namespace: shownIn });
      }
    }
    return found;
  });
  return lists.flat();
}

async function listAsGateway(
  { kind, namespace }: Workload['ref'],
  context: DecisionContext,
): Promise<readonly Manifest[]> {
  if (!kind.contract && !(await hasTemplateWithPods(context))) return [];
  try {
    return await context.lookups.select(selectableOf(kind, trimObject), namespace);
  } catch (error) {
    if (error instanceof MissingResource) return [];
    throw error;
  }
}

/** On kcp the gateway can list no tenant's objects. */
async function listAsCaller(
  within: Workload['ref'],
  caller: Caller,
  { source }: Core,
): Promise<readonly Manifest[]> {
  if (caller.type !== 'token') return [];
  const query = { limit: MAX_OBJECTS_ON_KCP, labelSelector: labelSelectorOf(within.kind.selector) };
  const page = await source
    .collection(within, caller.token)
    .page(query)
    .catch((error: unknown) => {
      if (!(error instanceof Refusal) || (error.code !== 403 && error.code !== 404)) throw error;
    });
  if (page?.continue)
    throw new Refusal(400, 'limit', `the view shows at most ${MAX_OBJECTS_ON_KCP} objects of a kind`);
  return page?.items ?? [];
}

/** So that a cluster with many Instances, none of which has `pods`, need not list them. */
async function hasTemplateWithPods({ config, lookups }: DecisionContext): Promise<boolean> {
  const { templates } = config.catalog;
  if (!templates || config.files || clock.now() < (noTemplatesUntil.get(templates) ?? 0)) return false;
  try {
    const from = selectableOf(templates.kind, (each) => ({
      hasPods: Boolean(annotationOf(each, 'sluice.dev/pods')),
    }));
    return (await lookups.select(from, undefined)).some(({ hasPods }) => hasPods);
  } catch (error) {
    if (!(error instanceof MissingRight)) throw error;
    noTemplatesUntil.set(templates, clock.now() + NO_TEMPLATES_MS);
    return false;
  }
}

function selectableOf(kind: Kind, convert: (object: Manifest) => Manifest): Selectable<Manifest> {
  const from = selectables.get(kind) ?? {
    resource: kind,
    namespaced: kind.namespaced,
    labels: kind.selector,
    convert,
  };
  selectables.set(kind, from);
  return from;
}

/** An Instance whose Template is missing or broken is not shown. A call of its verbs says what is wrong. */
async function contractOf(instance: Manifest, { lookups }: DecisionContext): Promise<Contract | undefined> {
  const name = walk(instance, 'spec.template');
  if (!isObjectName(name)) return undefined;
  return lookups.contract(name).catch((error: unknown) => {
    if (error instanceof Refusal && !(error instanceof Outage)) return undefined;
    throw error;
  });
}

function namespacesOf({ namespaced, members }: Kind, object: Manifest, asked: string | undefined): string[] {
  if (!members) return [(namespaced ? textAt(object, 'metadata.namespace') : asked) ?? 'default'];
  const all = walk(object, members.path);
  return Object.keys(isRecord(all) ? all : {}).filter((each) => isLabel(each) && each === (asked ?? each));
}
