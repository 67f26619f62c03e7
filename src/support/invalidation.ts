/** What was derived from one state of something holds its token, and is void once that is not current. */
export class InvalidationToken {
  isCurrent = true;
}

/** The current token of each key. One that nothing holds any more is forgotten. */
export class InvalidationTokens {
  private readonly current = new Map<string, WeakRef<InvalidationToken>>();
  private readonly collected = new FinalizationRegistry<string>((key) => {
    if (!this.current.get(key)?.deref()) this.current.delete(key);
  });

  /** Take it before the read, so that a change during the read voids the result. */
  of(key: string): InvalidationToken {
    const known = this.current.get(key)?.deref();
    if (known) return known;
    const token = new InvalidationToken();
    this.current.set(key, new WeakRef(token));
    this.collected.register(token, key);
    return token;
  }

  invalidate(key: string): void {
    const token = this.current.get(key)?.deref();
    if (token) token.isCurrent = false;
    this.current.delete(key);
  }
}
