import { existsSync, readFileSync } from 'node:fs';
import type { Config } from '../../../config/config.js';
import { type Caller, sha256, type UserCaller } from '../../../contract/caller.js';
import { textAt } from '../../../contract/dot-path.js';
import { MAX_TIMEOUT_SECONDS } from '../../../contract/exec.js';
import { Reconnect, Refusal } from '../../../contract/refusal.js';
import { scopeOf } from '../../../contract/token-scope.js';
import type { Call, Work } from '../../../core/call/call.js';
import type { Core, Plugin } from '../../../core/core.js';
import { inRuntime, need, type Right } from '../../../core/rights.js';
import { NAMESPACE_FILE } from '../../../kube/kubeconfig.js';
import { clock } from '../../../support/clock.js';
import { Semaphore } from '../../../support/semaphore.js';
import type { SealingKeys } from '../keys.js';
import { ClusterStore } from './cluster-store.js';
import { LEASES, Leases } from './leases.js';
import type { Revocable, Revoked } from './revocation-list.js';
import { MemoryStore, type RevocationStore } from './store.js';

const SWEEP_MS = 250;
const MAX_SWEEP_READS = 16;
/** Between the clocks of replicas. */
export const MAX_SKEW_MS = 60_000;
/** A command may outlast the token that started it, and another replica's clock may be behind. */
const KEPT_AFTER_EXPIRY_MS = MAX_TIMEOUT_SECONDS * 1000 + MAX_SKEW_MS;

/** The token or the session that a caller came with. */
export interface Issued extends Revocable {
  readonly keyId: string;
  /** What its holder is told once it is revoked. */
  readonly whenRevoked: string;
  /** Set if its streams are ended here when it expires. */
  readonly whenExpired?: string;
}

type Held = { readonly work: Work | Call; readonly issued: Issued };

declare module '../../../contract/caller.js' {
  interface UserCaller {
    readonly issued?: Issued;
  }
}

/** Refuses the tokens and sessions that are revoked, and ends what they have open. */
export class Revocations implements Plugin {
  private static readonly ofCores = new WeakMap<Core, Revocations>();
  private readonly store: RevocationStore;
  private readonly keys: SealingKeys[] = [];
  private readonly reading = new Set<string>();
  private readonly sweepReads = new Semaphore(MAX_SWEEP_READS);
  /** It runs only while something is open. */
  private sweeper: NodeJS.Timeout | undefined;

  private constructor(private readonly core: Core) {
    const { config, source, log } = core;
    const namespace = namespaceOf(config);
    this.store =
      namespace && source.runtime && source.informers
        ? new ClusterStore(
            new Leases(source.runtime, namespace),
            source.informers,
            config.cacheSeconds * 1000,
            log,
          )
        : new MemoryStore();
  }

  /** Tokens and previews share one. What `keys` has sealed ends when its key is taken away. */
  static of(core: Core, keys: SealingKeys): Revocations {
    const revocations = Revocations.ofCores.get(core) ?? new Revocations(core);
    if (revocations.keys.push(keys) === 1) core.add(revocations);
    Revocations.ofCores.set(core, revocations);
    return revocations;
  }

  readonly admit = (_call: Call, caller: Caller): Promise<void> | undefined => {
    if (caller.type !== 'user' || !caller.issued) return undefined;
    const { issued } = caller;
    this.sweeper ??= clock.setInterval(() => this.sweep(), SWEEP_MS).unref();
    const known = this.store.peek(issued.list);
    if (!known) return this.read(caller, issued.list).then((revoked) => check(issued, revoked));
    check(issued, known);
    return undefined;
  };

  /** Visitors of share links have a list of their own, so that they cannot fill the user's. */
  listOf(user: UserCaller, isShared = false): string {
    return sha256(JSON.stringify([this.core.identities.limitKeyOf(user), isShared])).slice(0, 32);
  }

  async isRevoked(user: UserCaller, revocable: Revocable): Promise<boolean> {
    return (await this.read(user, revocable.list)).has(revocable);
  }

  /** Now, unless an entry that revokes all so far would cover that. */
  async timeOfIssue(user: UserCaller, link?: string): Promise<number> {
    const revoked = await this.read(user, this.listOf(user, link !== undefined));
    return Math.max(clock.wallTime(), revoked.cutoffFor(link) + 1);
  }

  /** False if it was revoked already, or is long over. */
  async revoke(revocable: Revocable): Promise<boolean> {
    const expiresAt = revocable.expiresAt + KEPT_AFTER_EXPIRY_MS;
    return expiresAt > clock.wallTime() && this.store.add({ ...revocable, expiresAt });
  }

  close(): void {
    clock.clear(this.sweeper);
    this.store.close();
  }

  private async read(user: UserCaller, list: string): Promise<Revoked> {
    return this.store.peek(list) ?? this.core.limiter.run(user, () => this.store.read(list));
  }

  private sweep(): void {
    const { openCalls, backgroundWork } = this.core;
    const byList = new Map<string, Held[]>();
    for (const work of [...openCalls.all(), ...backgroundWork()]) {
      const issued = work.caller?.type === 'user' && work.caller.issued;
      if (!issued) continue;
      if (!byList.get(issued.list)?.push({ work, issued })) byList.set(issued.list, [{ work, issued }]);
    }
    for (const [list, held] of byList) {
      const revoked = this.store.peek(list);
      this.endIfOver(held, revoked);
      if (!revoked) this.readForSweep(list, held);
    }
    if (byList.size > 0) return;
    clock.clear(this.sweeper);
    this.sweeper = undefined;
  }

  private endIfOver(held: readonly Held[], revoked: Revoked | undefined): void {
    const now = clock.wallTime();
    for (const { work, issued } of held) {
      // Any other work has a deadline of its own.
      const isStream = work.hasNoDeadline || ('status' in work && work.status === 101);
      if (revoked?.has(issued) || !this.keys.some((keys) => keys.has(issued.keyId)))
        work.fail(ended(issued.whenRevoked));
      else if (isStream && issued.whenExpired && now >= issued.expiresAt)
        work.fail(expiry(work, issued.whenExpired));
    }
  }

  /** Outside the user's share of lookups, which they could fill on purpose. As in any recheck, an outage ends nothing. */
  private readForSweep(list: string, held: readonly Held[]): void {
    if (this.reading.has(list)) return;
    this.reading.add(list);
    this.sweepReads
      .run(async () => this.endIfOver(held, await this.store.read(list)))
      .catch(() => {})
      .finally(() => this.reading.delete(list));
  }
}

export function ended(message: string): Refusal {
  return new Refusal(401, 'authenticate', message);
}

/** A client renews a token that is for every object by itself. One for a single object was meant to end. */
function expiry({ caller }: Work, message: string): Refusal {
  return caller && scopeOf(caller)?.object ? ended(message) : new Reconnect(401, 'authenticate', message);
}

function check(issued: Issued, revoked: Revoked): void {
  if (revoked.has(issued)) throw ended(issued.whenRevoked);
}

/** Where the lists are kept. With none, they are in memory. */
export function namespaceOf(config: Config): string | undefined {
  if (config.files) return undefined;
  const own = (): string | undefined =>
    existsSync(NAMESPACE_FILE) ? readFileSync(NAMESPACE_FILE, 'utf8').trim() : undefined;
  return textAt(config, 'tokens.namespace') ?? own();
}

export function revocationRights(config: Config): Right[] {
  const namespace = namespaceOf(config);
  const verbs = ['get', 'list', 'watch', 'create', 'update', 'delete'];
  return namespace ? [need(verbs, inRuntime(LEASES.group, LEASES.resource, [namespace]), 'revocations')] : [];
}
