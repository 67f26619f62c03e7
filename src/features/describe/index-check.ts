import { allVerbs, type Contract, type Verb } from '../../contract/contract.js';
import { isRead } from '../../contract/permission.js';
import { NotRunning, Outage, Refusal } from '../../contract/refusal.js';
import type { ObjectRequest } from '../../core/call/object-request.js';
import type { Plan } from '../../core/call/plan.js';
import type { Endpoint } from '../../core/confinement/endpoints.js';
import type { Planner } from '../../core/decision/planner.js';
import { Attempt, type Route } from '../../core/transport/route.js';
import { type ConnectFailure, failureOf, tryConnect } from '../../http/client/try-connect.js';
import type { VerbCheck } from '../../protocol/index-document.js';
import { atMost } from '../../support/deadline.js';
import { Semaphore } from '../../support/semaphore.js';

const MAX_VERBS = 64;
const VERBS_AT_ONCE = 8;
const DEADLINE_MS = 15_000;

const NOT_CHECKED: VerbCheck = {
  cause: `not checked: one call checks at most ${MAX_VERBS} verbs, for ${DEADLINE_MS / 1000} s`,
};
const NOT_DIALLED =
  'not tried: the API server picks the Pod, and only a request would show whether it answers';
const NODE_NOT_DIALLED = "not tried: only a request would show whether the Pod's node answers";
const CONNECT_FAILURES: Readonly<Record<ConnectFailure, string>> = {
  refused: 'it refuses them, so its program may not be listening',
  dropped: 'nothing answers, so a NetworkPolicy may be dropping the packets',
  unreachable: 'the gateway has no route to it',
};

type Reachability = Omit<VerbCheck, 'allowed' | 'denied'>;
/** One way to call a verb. */
type Way = Pick<ObjectRequest, 'method' | 'upgrade'>;

/** Tries the verbs of one index for its caller. It only plans and connects, so nothing is woken, sent or noted. */
export class IndexCheck {
  private readonly results = new Map<string, VerbCheck>();
  private readonly connects = new Map<string, Promise<void>>();

  constructor(
    private readonly planner: Pick<Planner, 'plan'>,
    private readonly request: ObjectRequest,
  ) {}

  /** No further verb is begun once `isWanted` is false. */
  async run(contract: Contract, isWanted: () => boolean): Promise<void> {
    const turns = new Semaphore(VERBS_AT_ONCE);
    const checking = allVerbs(contract)
      .slice(0, MAX_VERBS)
      .map(([{ component, verb: name }, verb]) =>
        turns.run(async () => {
          if (isWanted()) this.results.set(keyOf(component, name), await this.check(component, name, verb));
        }),
      );
    await atMost(DEADLINE_MS, Promise.all(checking));
  }

  resultOf(component: string | undefined, verb: string): VerbCheck {
    return this.results.get(keyOf(component, verb)) ?? NOT_CHECKED;
  }

  private async check(component: string | undefined, name: string, verb: Verb): Promise<VerbCheck> {
    const scope = { ...this.request.scope, component, verb: name };
    const denied: string[] = [];
    let denial: Refusal | undefined;
    let outcome: Plan | Refusal | undefined;
    for (const ways of waysByRight(verb)) {
      const [way] = ways;
      if (!way) continue;
      const planned = await this.planner.plan({ ...this.request, ...way, scope }).catch(onlyRefusal);
      if (planned instanceof Refusal && planned.code === 403) {
        denial = planned;
        denied.push(...ways.map(({ method, upgrade }) => (upgrade ? 'upgrade' : method)));
      } else if (planned instanceof Refusal && isUndecided(planned)) return causeOf(planned);
      else outcome ??= planned;
    }
    if (!outcome) return { allowed: false, ...(denial && causeOf(denial)) };
    const reachability = await this.reachabilityOf(outcome);
    // A workload that cannot be reached matters more than a method that is denied.
    return {
      allowed: true,
      ...(denial && reachability.reachable && causeOf(denial)),
      ...(denial && { denied }),
      ...reachability,
    };
  }

  private async reachabilityOf(outcome: Plan | Refusal): Promise<Reachability> {
    if (!(outcome instanceof Refusal))
      return outcome.route ? this.connect(outcome.route) : { reachable: true };
    const isSuspended = outcome instanceof NotRunning && outcome.state === 'suspended';
    const cause = isSuspended ? 'the workload is suspended; a call would wake it' : outcome.message;
    return { reachable: false, step: outcome.step, cause };
  }

  /** Goes through the endpoints as a call would. */
  private async connect(route: Route): Promise<Reachability> {
    const attempt = new Attempt(route);
    while (attempt.endpoint.type === 'direct') {
      try {
        await this.connectOnce(attempt.endpoint);
        return { reachable: true };
      } catch (error) {
        const refusal = await attempt.moveOn(error).catch(onlyRefusal);
        if (!refusal) continue;
        const how = refusal.code === 502 ? `: ${CONNECT_FAILURES[failureOf(error)]}` : '';
        return { reachable: false, step: refusal.step, cause: refusal.message + how };
      }
    }
    return { cause: attempt.endpoint.type === 'kubelet' ? NODE_NOT_DIALLED : NOT_DIALLED };
  }

  private connectOnce(endpoint: Endpoint): Promise<void> {
    const connecting = this.connects.get(endpoint.key) ?? tryConnect(endpoint);
    this.connects.set(endpoint.key, connecting);
    return connecting;
  }
}

/** Reads, then writes. All the ways in a group need the same right, so one decision stands for them. */
function waysByRight(verb: Verb): Way[][] {
  const webSocket = { method: 'GET', upgrade: 'websocket' };
  if (verb.type === 'tunnel') return [[webSocket]];
  const ways: Way[] = verb.methods.map((method) => ({ method, upgrade: undefined }));
  if (verb.type === 'http' && verb.upgrade && verb.methods.includes('GET')) ways.push(webSocket);
  return [true, false].map((reads) =>
    ways.filter(({ method, upgrade }) => isRead(method, upgrade) === reads),
  );
}

/** The decision ended before all of the caller's rights were known. */
function isUndecided(refusal: Refusal): boolean {
  const { step } = refusal;
  return step === 'authorize' || step === 'limit' || (step === 'contract' && refusal instanceof Outage);
}

function causeOf({ step, message }: Refusal): Reachability {
  return { step, cause: message };
}

function onlyRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  throw error;
}

function keyOf(component: string | undefined, verb: string): string {
  return JSON.stringify([component, verb]);
}
