import type { InstanceIndex, VerbSummary } from '../protocol/index-document.js';
import type { InstanceRef } from './rest-client.js';

const CONTAINER_VERBS = ['log', 'exec'];
const AGENT_VERBS = ['sync', 'process', 'restart', 'env', 'files'];

/** Kubernetes does not end a command whose connection is cut. */
export const MAY_GO_ON =
  'your access to the command has ended, but it may still be running in the container; only the agent can end one';

export interface Offer {
  readonly component: string | undefined;
  readonly verb: string;
  readonly summary: VerbSummary;
}

/** An offer, and the address at which to call it. */
export interface Located extends Offer {
  readonly ref: InstanceRef;
}

/**
 * Who offers the verb: the component that was named, else the instance itself, else its only component that does.
 * Its Pods come last, unless the call needs them. To them, the name of a component is that of a container.
 */
export function findOffer(
  index: InstanceIndex,
  ref: InstanceRef,
  verb: string,
  prefersPods = false,
): Located {
  const offers = offersIn(index);
  const ofPods = offers.find((offer) => offer.verb === verb && offer.summary.pods);
  const matches = offers.filter(
    (offer) =>
      offer.verb === verb && offer !== ofPods && (!ref.component || offer.component === ref.component),
  );
  const [first] = matches;
  const container = ref.container || (first ? undefined : ref.component) || undefined;
  if (ofPods && (!first || container || prefersPods)) {
    if (container && !CONTAINER_VERBS.includes(verb))
      throw new Error(`"${verb}" reaches a whole Pod, so it takes no container`);
    return { ...ofPods, ref: { ...ref, component: undefined, container } };
  }
  if (!first) throw notOffered(offers, ref, verb);
  if (ref.container)
    throw new Error(`the Pods of ${ref.name} do not serve "${verb}", so it takes no container`);
  if (first.component && matches.length > 1) {
    throw new Error(
      `several components offer "${verb}"; choose one with -c: ${matches.map((match) => match.component).join(', ')}`,
    );
  }
  // A component's replicas go by their ids alone.
  const replica = index.pods?.find(({ name }) => name === ref.replica)?.replica ?? ref.replica;
  return { ...first, ref: { ...ref, component: first.component, replica } };
}

/** Every verb of an index, the instance's own first. */
export function offersIn(index: InstanceIndex): Offer[] {
  const offers = (component: string | undefined, verbs: InstanceIndex['verbs']): Offer[] =>
    Object.entries(verbs).map(([verb, summary]) => ({ component, verb, summary }));
  const ofComponents = Object.entries(index.components).flatMap(([name, { verbs }]) => offers(name, verbs));
  return [...offers(undefined, index.verbs), ...ofComponents];
}

export function checkWorkdir({ summary, ref }: Located, workdir: string | undefined): void {
  if (summary.pods && workdir !== undefined) throw needsAgent('a working directory', ref);
}

function needsAgent(what: string, { name }: InstanceRef): Error {
  return new Error(`${what} needs the agent, and ${name} is reached without it; \`sluice inject\` adds it`);
}

function notOffered(offers: readonly Offer[], ref: InstanceRef, verb: string): Error {
  const lacksAgent = offers.some(({ summary }) => summary.pods) && !offers.some(({ component }) => component);
  if (lacksAgent && AGENT_VERBS.includes(verb)) return needsAgent(`"${verb}"`, ref);
  const names = offers.map(({ component, verb }) => (component ? `${component}/${verb}` : verb));
  const wanted = ref.component ? `${ref.component}/${verb}` : verb;
  return new Error(`${ref.name} does not offer "${wanted}"; it offers ${names.join(', ') || 'nothing'}`);
}
