import type { Caller } from '../../contract/caller.js';
import { asRefusal, type Blocked, type Refusal } from '../../contract/refusal.js';
import { type Identities, UNKNOWN_USER } from '../../core/auth/identities.js';
import type { Work } from '../../core/call/call.js';
import { clock } from '../../support/clock.js';
import { type BlockFile, type BlockList, blockOf, isEmpty, type Membership } from './block-list.js';
import type { Memberships } from './memberships.js';

const RETRY_MS = 2000;

type CallerWork = { caller: Caller; workspace: string | undefined; works: Work[] };

/** The last check of a caller who has something open. */
interface Check {
  readonly list: BlockList;
  dueAt: number;
}

/**
 * Refuses the users and groups in the block list, and ends what they have open. It does not queue with the
 * rechecks of streams: those wait for the API server, and a block must act while that is down.
 */
export class BlockedCallers {
  private checks = new Map<string, Check>();

  constructor(
    private readonly file: Pick<BlockFile, 'value'>,
    private readonly memberships: Memberships,
    private readonly identities: Identities,
    private readonly recheckMs: number,
  ) {}

  /** Throws a Refusal. There is a promise only if the caller's token must first be looked up. */
  admit(caller: Caller, workspace: string | undefined): Promise<void> | undefined {
    if (isEmpty(this.file.value)) return undefined;
    const membership = this.memberships.of(caller, workspace);
    if (membership instanceof Promise) return membership.then((found) => this.checkMembership(found));
    this.checkMembership(membership);
    return undefined;
  }

  /** Checks each caller when the list has changed, and again every `recheckMs`, since groups change too. */
  sweep(open: readonly Work[]): void {
    const list = this.file.value;
    const before = this.checks;
    this.checks = new Map();
    if (isEmpty(list)) return;
    const now = clock.now();
    for (const [key, ofCaller] of this.byCaller(open)) {
      const last = before.get(key);
      const check = last?.list === list && now < last.dueAt ? last : { list, dueAt: Infinity };
      this.checks.set(key, check);
      if (check !== last) void this.recheck(check, ofCaller);
    }
  }

  private checkMembership(membership: Membership): void {
    const refusal = blockOf(this.file.value, membership);
    if (refusal) throw refusal;
  }

  private byCaller(open: readonly Work[]): Map<string, CallerWork> {
    const callers = new Map<string, CallerWork>();
    for (const work of open) {
      const { caller, workspace } = work;
      if (!caller) continue;
      // A token that may yet prove bad must cause no lookup past the limiter.
      if (!work.instance && !work.hasNoDeadline && !this.identities.isAccepted(caller)) continue;
      const key = this.memberships.keyOf(caller, workspace);
      const works = callers.get(key)?.works;
      if (works) works.push(work);
      else callers.set(key, { caller, workspace, works: [work] });
    }
    return callers;
  }

  private async recheck(check: Check, { caller, workspace, works }: CallerWork): Promise<void> {
    let refusal: Refusal | undefined;
    try {
      refusal = await this.findBlock(check.list, caller, workspace);
      // After a block, at once: a command may have been starting.
      check.dueAt = refusal ? 0 : clock.now() + this.recheckMs * (0.8 + Math.random() * 0.1);
    } catch (error) {
      check.dueAt = clock.now() + RETRY_MS;
      // As in any recheck, an outage does not end what is open. A token that is no longer good does.
      if (asRefusal(error).code < 500) refusal = asRefusal(error);
    }
    if (!refusal || check.list !== this.file.value) return;
    for (const work of works) work.fail(refusal);
  }

  /** By name first, which a stream's record has looked up already, and which so needs no API server. */
  private async findBlock(
    list: BlockList,
    caller: Caller,
    workspace: string | undefined,
  ): Promise<Blocked | undefined> {
    const user = (await this.identities.rememberedName(caller)) ?? UNKNOWN_USER;
    if (user !== UNKNOWN_USER && (list.users.has(user) || list.groups.size === 0))
      return blockOf(list, { user, groups: [] });
    return blockOf(list, await this.memberships.recheck(caller, workspace));
  }
}
