import { Refusal } from '../../../contract/refusal.js';
import { checkServed } from '../../../core/decision/decide.js';
import type { OwnPod } from '../find.js';
import type { Inspected, Viewer } from './viewer.js';
import type { Served, Workload } from './workloads.js';

/** What a Pod's name stands for in the view. */
export interface Named {
  /** Those that the Pod belongs to, such as a Job and its CronJob. */
  readonly workloads: readonly [Inspected, ...Inspected[]];
  /** Absent for an object's own name. */
  readonly pod: OwnPod | undefined;
}

/** A Pod that the caller may not see is not found, in the same words as one that does not exist. */
export async function lookUp(viewer: Viewer, namespace: string, name: string): Promise<Named> {
  // A name proves nothing. It only says where to look first, since most Pods are named after their object.
  const isLikely = ({ ref }: Served): boolean => name.startsWith(`${ref.name}-`);
  const open = async (test: (served: Served) => boolean): Promise<Inspected[]> =>
    viewer.inspect(await viewer.visible((await viewer.served(namespace)).filter(test)));
  const byName = async (): Promise<Named | undefined> =>
    withPod(await open(isLikely), name) ?? withOwnName(await open(({ ref }) => ref.name === name), name);

  const found =
    (await byName()) ??
    // A refusal must not rest on a list that has been cached since before the Pod was made.
    (viewer.context.lookups.dependencies.invalidate() ? await byName() : undefined) ??
    withPod(await open((served) => !isLikely(served)), name);
  if (!found) throw new Refusal(404, 'authorize', `pods "${name}" not found`);
  for (const { ref, object } of found.workloads) checkServed(ref, object, viewer.context);
  return found;
}

function withPod(workloads: readonly Inspected[], name: string): Named | undefined {
  const podIn = ({ pods }: Inspected): OwnPod | undefined => pods.find((pod) => pod.name === name);
  const [first, ...others] = workloads.filter(podIn);
  if (!first) return undefined;
  const pod = podIn(first);
  if (others.some((other) => podIn(other)?.uid !== pod?.uid))
    throw ambiguous(`several objects have a Pod "${name}"; use the object's own name`, [first, ...others]);
  return { workloads: [first, ...others], pod };
}

function withOwnName([first, ...others]: readonly Inspected[], name: string): Named | undefined {
  if (!first) return undefined;
  if (others.length > 0)
    throw ambiguous(`"${name}" names several objects; name a Pod, or one of them`, [first, ...others]);
  if (first.problem) throw first.problem;
  return { workloads: [first], pod: undefined };
}

function ambiguous(problem: string, workloads: readonly Workload[]): Refusal {
  const names = workloads.map(({ ref }) => `${ref.kind.resource}/${ref.name}`);
  return new Refusal(409, 'resolve', `${problem}: ${names.join(', ')}`);
}
