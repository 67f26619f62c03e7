import type { Logger } from 'pino';

/** Each costs about one API call a second, and a connection for each of its watches. */
const MAX_NAMESPACES = 100;

/** Counts the watches that each namespace has of its own, and bounds how many namespaces have any. */
export class WatchedNamespaces {
  private readonly counts = new Map<string, number>();
  private hasWarned = false;

  constructor(
    /** Undefined for any. */
    readonly allowed: ReadonlySet<string> | undefined,
    private readonly log: Logger,
  ) {}

  has(namespace: string): boolean {
    return this.counts.has(namespace);
  }

  /** Whether it may have one more watch, which then counts until `release`. */
  acquire(namespace: string): boolean {
    if (this.allowed?.has(namespace) === false) return false;
    const count = this.counts.get(namespace) ?? 0;
    if (count === 0 && this.counts.size >= MAX_NAMESPACES) {
      if (!this.hasWarned)
        this.log.warn(
          { limit: MAX_NAMESPACES },
          'too many namespaces are in use to watch, so the rest are read',
        );
      this.hasWarned = true;
      return false;
    }
    this.counts.set(namespace, count + 1);
    return true;
  }

  release(namespace: string): void {
    const count = (this.counts.get(namespace) ?? 0) - 1;
    if (count > 0) this.counts.set(namespace, count);
    else this.counts.delete(namespace);
    if (this.counts.size < MAX_NAMESPACES / 2) this.hasWarned = false;
  }
}
