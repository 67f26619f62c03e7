import type { Logger } from 'pino';
import { detailOf, MissingResource, MissingRight } from '../../../contract/refusal.js';
import type { Informer } from '../../../kube/informer.js';
import { Reflector, type ReflectorOptions } from '../../../kube/reflector.js';
import { clock } from '../../../support/clock.js';
import { InvalidationToken } from '../../../support/invalidation.js';
import type { WatchStatus } from '../../watching.js';

/** Two renewals fit within the bound, so one may be late. */
const RENEW_SHARE = 0.4;
const MIN_SHARE_LEFT = 0.6;
const MAX_RENEW_SECONDS = 60;

export interface ItemOptions<Item>
  extends Omit<ReflectorOptions<Item>, 'renewSeconds' | 'onConfirm' | 'onProblem' | 'onDenied'> {
  /** For a watch whose place others take when it is denied. That is then no fault. */
  onDenied?(): void;
}

/** A watch that counts only while it is known to be live. A connection that has gone silent looks like a quiet one. */
export class LiveWatch<Item> implements WatchStatus {
  readonly resource: string;
  /** Set while it is live, and invalidated when it lapses. */
  token: InvalidationToken | undefined;
  /** It has seen every change up to this time. */
  confirmedAt = -Infinity;
  lapses = 0;
  /** It has been live, or has failed. */
  hasStarted = false;
  private readonly reflector: Reflector<Item>;
  private timer: NodeJS.Timeout | undefined;
  private problem: unknown;
  /** A list that follows a failure counts once a watch has opened after it. */
  private claimedAt = -Infinity;
  private hasWarned = false;

  constructor(
    informer: Informer,
    private readonly where: { readonly resource: string; readonly namespace: string | undefined },
    /** How stale a read of this resource may be, and so how long the watch counts after each sign of life. */
    private readonly boundMs: number,
    private readonly options: ItemOptions<Item>,
    private readonly log: Logger,
  ) {
    this.resource = where.resource;
    const seconds = Math.floor((boundMs * RENEW_SHARE) / 1000);
    this.reflector = new Reflector(informer, {
      ...options,
      renewSeconds: Math.max(1, Math.min(seconds, MAX_RENEW_SECONDS)),
      onConfirm: (at) => this.confirm(at),
      onDenied: () => {
        // Not before its token is void, since its copies are dropped.
        if (this.isLive) this.lapse();
        this.reflector.clear();
        options.onDenied?.();
      },
      onProblem: (error) => {
        // The log has named another cause.
        if (error && this.problem) this.hasWarned = false;
        this.problem = error;
        this.hasStarted = true;
        if (!error) this.confirm(this.claimedAt);
        else if (!this.isLive) this.warn();
      },
    });
  }

  get isLive(): boolean {
    return this.token !== undefined;
  }

  /** Such a resource has no objects, so nothing is read in the watch's place. */
  get isOfMissingResource(): boolean {
    return this.problem instanceof MissingResource;
  }

  /** By `itemKey`. */
  get items(): ReadonlyMap<string, Item> {
    return this.reflector.items;
  }

  /** Voids what rests on it. It stays as live as it was. */
  invalidateAnswers(): void {
    if (!this.token) return;
    this.token.isCurrent = false;
    this.token = new InvalidationToken();
  }

  /** `onChange` hears that each item is gone. */
  close(): void {
    this.endLife();
    this.reflector.close();
    this.reflector.clear();
  }

  private confirm(at: number): void {
    const leftMs = at + this.boundMs - clock.now();
    this.claimedAt = at;
    // After a slow list, it would lapse before its first renewal.
    const neededMs = this.isLive ? 0 : this.boundMs * MIN_SHARE_LEFT;
    if (leftMs <= neededMs || this.problem) return;
    this.hasStarted = true;
    this.confirmedAt = at;
    this.token ??= new InvalidationToken();
    clock.clear(this.timer);
    this.timer = clock.setTimeout(() => this.lapse(), leftMs).unref();
    if (this.hasWarned) this.log.info(this.where, 'a watch is live again');
    this.hasWarned = false;
  }

  private lapse(): void {
    this.endLife();
    this.lapses++;
    this.warn();
  }

  private endLife(): void {
    clock.clear(this.timer);
    if (this.token) this.token.isCurrent = false;
    this.token = undefined;
  }

  private warn(): void {
    if (this.isOfMissingResource || (this.options.onDenied && this.problem instanceof MissingRight)) return;
    const error = this.problem ? detailOf(this.problem) : 'it has not been renewed in time';
    if (!this.hasWarned)
      this.log.warn({ ...this.where, error }, 'a watch is not live, so reads take its place');
    this.hasWarned = true;
  }
}
