import type { Logger } from 'pino';
import { type Config, watchedNamespaces } from '../../config/config.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { MissingRight } from '../../contract/refusal.js';
import { clock } from '../../support/clock.js';

const MIN_RETRY_MS = 3000;
/** However many there are, they cost two API calls a second. */
const RETRY_MS_EACH = 500;
const FORGET_MS = 60_000;

/** The gateway sees objects in all namespaces, and may patch them only where it is bound. Elsewhere a denial is no fault. */
export function isUnbound({ kind }: ObjectRef, error: unknown, config: Config): boolean {
  return error instanceof MissingRight && kind.namespaced && !watchedNamespaces(config);
}

/** The namespaces in which a patch was lately denied. Each is tried again with one object, since it may have been bound. */
export class UnboundNamespaces {
  private readonly retryAt = new Map<string | undefined, number>();

  constructor(
    private readonly config: Config,
    private readonly log: Logger,
  ) {}

  mayTry({ namespace }: ObjectRef): boolean {
    const retryAt = this.retryAt.get(namespace);
    if (retryAt === undefined) return true;
    if (clock.now() < retryAt) return false;
    this.postpone(namespace);
    return true;
  }

  /** Whether the error shows that the object's namespace is one of these. */
  noteFailure(ref: ObjectRef, error: unknown): boolean {
    const { namespace } = ref;
    if (!isUnbound(ref, error, this.config)) return false;
    if (!this.retryAt.has(namespace))
      this.log.warn({ namespace }, 'nothing is suspended in a namespace where the gateway may not patch');
    this.postpone(namespace);
    return true;
  }

  noteSuccess({ namespace }: ObjectRef): void {
    this.retryAt.delete(namespace);
  }

  /** Forgets those that have nothing left to try. */
  sweep(): void {
    for (const [namespace, at] of this.retryAt)
      if (clock.now() > at + FORGET_MS) this.retryAt.delete(namespace);
  }

  private postpone(namespace: string | undefined): void {
    this.retryAt.set(namespace, clock.now() + Math.max(MIN_RETRY_MS, this.retryAt.size * RETRY_MS_EACH));
  }
}
