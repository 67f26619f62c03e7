import type { Contract } from '../contract/contract.js';
import type { Manifest } from '../contract/dot-path.js';
import type { IdlePolicy } from '../contract/idle-policy.js';
import { isObjectName } from '../contract/names.js';
import type { Kind } from '../contract/object-ref.js';
import { type PodSummary, withIdleness } from '../contract/pod-summary.js';
import { containersOf, defaultContainer } from '../contract/pod-view.js';
import { Refusal } from '../contract/refusal.js';
import type { ShownPod } from '../protocol/pods.js';
import { clock } from '../support/clock.js';
import type { ViewContext } from './decide-pod.js';

type View = Pick<ViewContext, 'read' | 'canSuspend'>;
type Containers = Pick<ShownPod, 'containers' | 'defaultContainer'>;

/** A Pod, and the object that it was made from. */
export interface Summarized {
  readonly object: Manifest;
  readonly summary: PodSummary;
}

/** What a contract adds to a Pod. */
export type Declared = Containers & { readonly policy: IdlePolicy | undefined };

/** Gives each Pod its containers and its idleness, with one lookup for each Template. */
export async function showPods(kind: Kind, found: readonly Summarized[], view: View): Promise<ShownPod[]> {
  const byTemplate = new Map<string | undefined, Declared>();
  const pods: ShownPod[] = [];
  for (const each of found) {
    const { template } = each.summary;
    const declared = byTemplate.get(template) ?? (await declaredFor(kind, template, view));
    byTemplate.set(template, declared);
    pods.push(showPod(each, declared, view.canSuspend));
  }
  return pods;
}

export function showPod(
  { object, summary }: Summarized,
  { policy, ...containers }: Declared,
  suspends: boolean,
): ShownPod {
  const shown = policy ? withIdleness(summary, object, { policy, suspends, now: clock.wallTime() }) : summary;
  return { ...shown, ...containers };
}

export async function declaredFor(kind: Kind, template: string | undefined, view: View): Promise<Declared> {
  const contract = kind.contract ?? (await contractOf(template, view));
  return { policy: contract?.idle, ...containersIn(contract) };
}

/** An object whose Template is missing or broken is still shown. A call of its verbs says what is wrong. */
async function contractOf(template: string | undefined, view: View): Promise<Contract | undefined> {
  if (!isObjectName(template)) return undefined;
  try {
    return await view.read(({ lookups }) => lookups.contract(template));
  } catch (error) {
    if (error instanceof Refusal && error.step === 'contract' && error.code !== 503) return undefined;
    throw error;
  }
}

function containersIn(contract: Contract | undefined): Containers {
  const all = containersOf(contract ?? { verbs: new Map(), components: new Map() });
  return { containers: all.map(({ name }) => name), defaultContainer: defaultContainer(all).name };
}
