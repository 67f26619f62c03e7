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
  readonly all = new Set<Call>();
  private readonly pairs = new Map<string, Pair>();

  constructor(
    private readonly recheck: (question: Question) => Promise<Instance>,
    private readonly intervalMs: number,
  ) {}

  add(call: Call, question: Question): void {
    let pair = this.pairs.get(pairKey(question));
    if (!pair) {
      pair = { groups: new Map() };
      this.pairs.set(pairKey(question), pair);
      // Streams that open together, as after a restart, must not be rechecked together.
      this.schedule(pair, this.intervalMs * (0.25 + Math.random() * 0.7));
    }
    const group = pair.groups.get(keyOf(question)) ?? { question, calls: new Set() };
    pair.groups.set(keyOf(question), group);
    group.calls.add(call);
    this.all.add(call);
  }

  remove(call: Call, question: Question): void {
    if (!this.all.delete(call)) return;
    const pair = this.pairs.get(pairKey(question)) as Pair;
    const { calls } = pair.groups.get(keyOf(question)) as Group;
    calls.delete(call);
    if (calls.size === 0) pair.groups.delete(keyOf(question));
    if (pair.groups.size > 0) return;
    clearTimeout(pair.timer);
    this.pairs.delete(pairKey(question));
  }

  private schedule(pair: Pair, delayMs: number): void {
    pair.timer = setTimeout(async () => {
      const nextAt = performance.now() + this.intervalMs * (0.85 + Math.random() * 0.1);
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
