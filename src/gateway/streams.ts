import { asRefusal, Refusal } from '../contract/refusal.js';
import type { Call } from './call.js';
import { type Instance, keyOf, type Question } from './plan.js';

const OUTAGE_GRACE_MS = 5 * 60_000;

/** The streams that one caller has open on one instance, by the question that each was allowed on. */
interface Pair {
  readonly groups: Map<string, Group>;
  timer?: NodeJS.Timeout;
}

interface Group {
  readonly question: Question;
  readonly calls: Set<Call>;
  /** Set while rechecks get no answer. */
  giveUpAt?: number | undefined;
}

/** Open streams, upgrades and tunnels, which stay open only while they would still be allowed. */
export class Streams {
  private readonly pairs = new Map<string, Pair>();
  /** Most requests on a proxy verb end in milliseconds, and should cost no more than a timer. */
  private readonly young = new Map<Call, NodeJS.Timeout>();

  constructor(
    private readonly recheck: (question: Question) => Promise<Instance>,
    private readonly intervalMs: number,
  ) {}

  add(call: Call, question: Question): void {
    this.young.set(call, setTimeout(this.enrol, Math.ceil(this.intervalMs * 0.1), call, question));
  }

  remove(call: Call, question: Question): void {
    clearTimeout(this.young.get(call));
    if (this.young.delete(call)) return;
    const pair = this.pairs.get(pairKey(question));
    const group = pair?.groups.get(keyOf(question));
    if (!pair || !group?.calls.delete(call)) return;
    if (group.calls.size === 0) pair.groups.delete(keyOf(question));
    if (pair.groups.size > 0) return;
    clearTimeout(pair.timer);
    this.pairs.delete(pairKey(question));
  }

  private readonly enrol = (call: Call, question: Question): void => {
    this.young.delete(call);
    let pair = this.pairs.get(pairKey(question));
    if (!pair) {
      pair = { groups: new Map() };
      this.pairs.set(pairKey(question), pair);
      // Streams that open together, as after a restart, must not be rechecked together.
      this.schedule(pair, this.intervalMs * (0.15 + Math.random() * 0.7));
    }
    const group = pair.groups.get(keyOf(question)) ?? { question, calls: new Set() };
    pair.groups.set(keyOf(question), group);
    group.calls.add(call);
  };

  private schedule(pair: Pair, delayMs: number): void {
    pair.timer = setTimeout(async () => {
      const nextAt = performance.now() + this.intervalMs * (0.8 + Math.random() * 0.1);
      // Together, so that they share their lookups.
      await Promise.all([...pair.groups.values()].map((group) => this.check(group)));
      if (pair.groups.size > 0) this.schedule(pair, Math.max(0, nextAt - performance.now()));
    }, delayMs);
  }

  private async check(group: Group): Promise<void> {
    // One that opens meanwhile was allowed on newer grounds than this check's.
    const calls = [...group.calls];
    try {
      const instance = await this.recheck(group.question);
      group.giveUpAt = undefined;
      for (const call of calls) {
        if (call.instance?.uid === instance.uid) call.instance = instance;
        else call.fail(new Refusal(409, 'authorize', 'the instance was deleted and created again'));
      }
    } catch (error) {
      const refusal = asRefusal(error);
      if (refusal.code >= 500) {
        group.giveUpAt ??= performance.now() + OUTAGE_GRACE_MS * (0.9 + Math.random() * 0.2);
        if (performance.now() < group.giveUpAt) return;
      }
      for (const call of calls) call.fail(refusal);
    }
  }
}

function pairKey({ caller, subject }: Question): string {
  return `${caller.key} ${subject.key}`;
}
