import type { Caller } from '../../contract/caller.js';
import { asRefusal, type Blocked, type Refusal } from '../../contract/refusal.js';
import { type Identities, UNKNOWN_USER } from '../../core/auth/identities.js';
import type { Work } from '../../core/call/work.js';
import { clock } from '../../support/clock.js';
import { type BlockList, blockOf, isEmpty, type Membership } from './block.js';
import type { BlockFile } from './block-file.js';
import type { Memberships } from './memberships.js';

const RETRY_MS = 2000;

export interface BlockedCallersParts {
  readonly file: Pick<BlockFile, 'value'>;
  readonly memberships: Memberships;
  readonly identities: Identities;
  readonly recheckMs: number;
}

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

  constructor(private readonly parts: BlockedCallersParts) {}

  /** Throws a Refusal. There is a promise only if the caller's token must first be looked up. */
  admit(caller: Caller, workspace: string | undefined): Promise<void> | undefined {
    const { file, memberships } = this.parts;
    if (isEmpty(file.value)) return undefined;
    const membership = memberships.of(caller, workspace);
    if (membership instanceof Promise) return membership.then((found) => this.checkMembership(found));
    this.checkMembership(membership);
    return undefined;
  }

  /** Checks each caller when the list has changed, and again every `recheckMs`, since groups change too. */
  sweep(open: readonly Work[]): void {
    const list = this.parts.file.value;
    const before = this.checks;
    this.checks = new Map();
    if (isEmpty(list)) return;
    const now = clock.now();
    for (const [key, { caller, workspace, works }] of this.byCaller(open)) {
      const last = before.get(key);
      const check = last?.list === list && now < last.dueAt ? last : { list, dueAt: Infinity };
      this.checks.set(key, check);
      if (check !== last) void this.recheck(check, caller, workspace, works);
    }
  }

  private checkMembership(membership: Membership): void {
    const refusal = blockOf(this.parts.file.value, membership);
    if (refusal) throw refusal;
  }

  private byCaller(
    open: readonly Work[],
  ): Map<string, { caller: Caller; workspace: string | undefined; works: Work[] }> {
    const { memberships, identities } = this.parts;
    const callers: ReturnType<BlockedCallers['byCaller']> = new Map();
    for (const work of open) {
      const { caller, workspace } = work;
      if (!caller) continue;
      // A token that may yet prove bad must cause no lookup past the limiter.
      if (!work.instance && !work.hasNoDeadline && !identities.isAccepted(caller)) continue;
      const key = memberships.keyOf(caller, workspace);
      const works = callers.get(key)?.works;
      if (works) works.push(work);
      else callers.set(key, { caller, workspace, works: [work] });
    }
    return callers;
  }

  private async recheck(
    check: Check,
    caller: Caller,
    workspace: string | undefined,
    works: readonly Work[],
  ): Promise<void> {
    let refusal: Refusal | undefined;
    try {
      refusal = await this.findBlock(check.list, caller, workspace);
      // After a block, at once: a command may have been starting.
      check.dueAt = refusal ? 0 : clock.now() + this.parts.recheckMs * (0.8 + Math.random() * 0.1);
    } catch (error) {
      check.dueAt = clock.now() + RETRY_MS;
      // As in any recheck, an outage does not end what is open. A token that is no longer good does.
      if (asRefusal(error).code < 500) refusal = asRefusal(error);
    }
    if (!refusal || check.list !== this.parts.file.value) return;
    for (const work of works) work.fail(refusal);
  }

  /** By name first, which a stream's record has looked up already, and which so needs no API server. */
  private async findBlock(
    list: BlockList,
    caller: Caller,
    workspace: string | undefined,
  ): Promise<Blocked | undefined> {
    const { identities, memberships } = this.parts;
    const user = (await identities.rememberedName(caller)) ?? UNKNOWN_USER;
    if (user !== UNKNOWN_USER && (list.users.has(user) || list.groups.size === 0))
      return blockOf(list, { user, groups: [] });
    return blockOf(list, await memberships.recheck(caller, workspace));
  }
}
