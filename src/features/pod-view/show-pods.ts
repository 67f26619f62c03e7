import type { Contract } from '../../contract/contract.js';
import type { Manifest } from '../../contract/dot-path.js';
import { isObjectName } from '../../contract/names.js';
import type { Kind } from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';
import type { Core, Schedule } from '../../core/core.js';
import type { DecisionContext } from '../../core/decision/context.js';
import { containersOf, defaultContainer } from './address.js';
import { type PodSummary, summariesOf, withSchedule } from './pod-summary.js';
import type { ShownPod } from './pods.js';

/** A Pod, and the object that it was made from. */
export interface Summarized {
  readonly object: Manifest;
  readonly summary: PodSummary;
}

/** Runs a lookup, within some bound. */
export type Read = <Result>(task: (context: DecisionContext) => Promise<Result>) => Promise<Result>;
export type ShowPods = (found: readonly Summarized[]) => Promise<ShownPod[]>;

/** Gives each Pod its containers and its schedule, with one lookup for each Template. */
export function podShower(kind: Kind, read: Read, core: Core): ShowPods {
  return async (found) => {
    const contracts = new Map<string | undefined, Contract | undefined>();
    const pods: ShownPod[] = [];
    for (const { object, summary } of found) {
      const { template, ready } = summary;
      if (!contracts.has(template))
        contracts.set(template, kind.contract ?? (await contractOf(template, read)));
      const contract = contracts.get(template);
      const schedule = scheduleIn(core, contract, object, ready === 'True');
      pods.push({ ...withSchedule(summary, schedule), ...containersIn(contract) });
    }
    return pods;
  };
}

export function scheduleIn(
  { plugins }: Core,
  contract: Contract | undefined,
  object: Manifest = {},
  isReady = false,
): Schedule | undefined {
  return contract && plugins.flatMap((plugin) => plugin.scheduleOf?.(contract, object, isReady) ?? [])[0];
}

export function summarized(
  kind: Kind,
  objects: readonly Manifest[],
  namespace: string | undefined,
): Summarized[] {
  return objects.flatMap((object) =>
    summariesOf(kind, object, namespace).map((summary) => ({ object, summary })),
  );
}

/** An object whose Template is missing or broken is still shown. A call of its verbs says what is wrong. */
async function contractOf(template: string | undefined, read: Read): Promise<Contract | undefined> {
  if (!isObjectName(template)) return undefined;
  try {
    return await read(({ lookups }) => lookups.contract(template));
  } catch (error) {
    if (error instanceof Refusal && error.step === 'contract' && error.code !== 503) return undefined;
    throw error;
  }
}

function containersIn(contract: Contract | undefined): Pick<ShownPod, 'containers' | 'defaultContainer'> {
  const all = containersOf(contract ?? { verbs: new Map(), components: new Map() });
  return { containers: all.map(({ name }) => name), defaultContainer: defaultContainer(all).name };
}
