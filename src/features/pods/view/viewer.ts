import type { Caller } from '../../../contract/caller.js';
import type { Manifest } from '../../../contract/dot-path.js';
import { type ObjectRef, objectRefOf } from '../../../contract/object-ref.js';
import { GET, type Permission } from '../../../contract/permission.js';
import { MissingRight, Outage, Refusal } from '../../../contract/refusal.js';
import { isInScope, mayCall, OutOfScope, scopeOf } from '../../../contract/token-scope.js';
import type { Core, Schedule } from '../../../core/core.js';
import type { DecisionContext } from '../../../core/decision/context.js';
import { findPods, type OwnPod } from '../find.js';
import { isReady } from '../pod.js';
import type { View } from './address.js';
import { type Served, servedObjects, type Workload } from './workloads.js';

/** One list asks the API server about at most this many objects, one by one. */
const MAX_REVIEWS = 2000;
/** A denial is kept this long for each object that is asked about, so a watch asks again about ten a second at most. */
const DENIED_MS_EACH = 100;

/** A workload with its Pods, as the view shows them. */
export interface Inspected extends Workload {
  readonly pods: readonly OwnPod[];
  readonly state: Schedule['state'];
  /** Why its Pods cannot be listed, if they cannot. */
  readonly problem?: Refusal | undefined;
}

/** What one caller may see. The gateway reads with its own credential, so all of it passes `visible` first. */
export class Viewer {
  private constructor(
    readonly caller: Caller,
    readonly view: View,
    readonly context: DecisionContext,
    readonly core: Core,
  ) {}

  /** Runs the task within the caller's share of lookups. */
  static async run<Result>(
    caller: Caller,
    view: View,
    core: Core,
    task: (viewer: Viewer) => Promise<Result>,
  ): Promise<Result> {
    const { planner } = core;
    await planner.checkToken(caller, view.workspace);
    return planner.read(caller, view.workspace, (context) => task(new Viewer(caller, view, context, core)));
  }

  /** Whoever the caller is. */
  served(namespace: string | undefined, kinds = this.view.kinds): Promise<Served[]> {
    return servedObjects({ ...this.view, kinds }, namespace, this.caller, this.context, this.core);
  }

  /** Those that the caller may get, with their objects. */
  async visible(all: readonly Served[]): Promise<Workload[]> {
    const served = all.filter(({ ref }) => isInScope(this.caller, ref));
    const whole = await this.wholeCollections(served);
    const count = served.filter((each) => !whole.has(collectionOf(each).key)).length;
    if (count > MAX_REVIEWS) throw tooMany();
    const found = await this.each(served, async (each) => {
      const isAllowed =
        whole.has(collectionOf(each).key) || (await this.may(each, GET, count * DENIED_MS_EACH));
      const object = isAllowed && (await this.objectOf(each));
      return object ? [{ object, ...each }] : [];
    });
    return found.flat();
  }

  /** Whoever may list and get all the objects of a kind in a namespace needs no review of each. */
  private async wholeCollections(served: readonly Served[]): Promise<Set<string>> {
    const all = new Map(served.map(collectionOf).map((ref) => [ref.key, ref]));
    if (all.size > MAX_REVIEWS) throw tooMany();
    const deniedMs = all.size * DENIED_MS_EACH;
    const keys = await this.each(served.length > 1 ? [...all.values()] : [], async (ref) => {
      const may = (verb: 'get' | 'list'): Promise<boolean> => this.may({ ref }, { verb }, deniedMs);
      return (await may('list')) && (await may('get')) ? [ref.key] : [];
    });
    return new Set(keys.flat());
  }

  /** Undefined if it has gone since it was listed. */
  private async objectOf({ ref }: Served): Promise<Manifest | undefined> {
    const { lookups } = this.context;
    try {
      // On kcp, only its caller can read it. A token for one object holds its uid.
      return await (this.core.config.kubernetes?.kcp || scopeOf(this.caller)?.object
        ? lookups.object(this.caller, ref)
        : lookups.storedObject(ref));
    } catch (error) {
      if (error instanceof Refusal && (error.code === 404 || error instanceof OutOfScope)) return undefined;
      throw error;
    }
  }

  /** All that a list shows. */
  async listed(namespace: string | undefined, kinds?: View['kinds']): Promise<Workload[]> {
    const visible = await this.visible(await this.served(namespace, kinds));
    return visible.filter(({ ref, object }) => this.core.planner.serves(ref, object));
  }

  may({ ref }: Pick<Served, 'ref'>, permission: Permission, deniedMs?: number): Promise<boolean> {
    return this.context.lookups.allows(this.caller, ref, permission, deniedMs);
  }

  /** Whether the contract has that verb of a Pod, and the caller its right. */
  async mayUse(workload: Workload, subresource: string): Promise<boolean> {
    const permission = { verb: subresource === 'log' ? 'get' : 'create', subresource } as const;
    const isOffered = workload.contract.pods?.verbs.has(subresource) === true;
    return isOffered && mayCall(this.caller, subresource) && this.may(workload, permission);
  }

  /** One workload that cannot be served must not hide the others. */
  inspect(workloads: readonly Workload[]): Promise<Inspected[]> {
    return this.each(workloads, async (workload) => {
      try {
        const pods = await findPods(workload, this.context);
        const state = this.stateOf(
          workload,
          pods.some((pod) => !pod.deletedAt && isReady(pod)),
        );
        // The Pods of a suspended workload are on their way out.
        return { pods: state === 'suspended' ? [] : pods, state, ...workload };
      } catch (problem) {
        if (
          !(problem instanceof Refusal) ||
          (problem instanceof Outage && !(problem instanceof MissingRight))
        )
          throw problem;
        return { pods: [], state: 'running', problem, ...workload };
      }
    });
  }

  stateOf({ contract, object }: Workload, isUp: boolean): Schedule['state'] {
    const [schedule] = this.core.plugins.flatMap(
      (plugin) => plugin.scheduleOf?.(contract, object, isUp) ?? [],
    );
    return schedule?.state ?? 'running';
  }

  each<Item, Result>(items: readonly Item[], read: (item: Item) => Promise<Result>): Promise<Result[]> {
    return this.core.limiter.map(this.caller, items, read);
  }
}

function collectionOf({ ref: { kind, workspace, namespace } }: Served): ObjectRef {
  return objectRefOf(kind, workspace, namespace, '');
}

function tooMany(): Refusal {
  const limit = `the view asks about the caller's right to at most ${MAX_REVIEWS} objects`;
  return new Refusal(400, 'limit', `${limit}; name one namespace, or get the right to list them`);
}
