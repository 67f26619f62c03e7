import { DAY } from '../../../config/fields.js';

const MAX_ENTRIES = 256;
const MAX_FOR_ONE_LINK = 64;
const ALL = '*';

/** A token, a link or a session, as far as its revocation needs. Times are in milliseconds since the epoch. */
export interface Revocable {
  /** The list that it would be in. Each user has one, and another for the visitors of their share links. */
  readonly list: string;
  /** The share link that a session came of. */
  readonly link?: string | undefined;
  readonly id: string;
  readonly issuedAt: number;
  /** Nothing that was opened with it lasts beyond this. */
  readonly expiresAt: number;
}

export type Entries = Readonly<Record<string, readonly [issuedAt: number, expiresAt: number]>>;

export type Revoked = Pick<RevocationList, 'has' | 'cutoffFor'>;

/** Revokes what either does. */
export function either(a: Revoked, b: Revoked): Revoked {
  return {
    has: (revocable) => a.has(revocable) || b.has(revocable),
    cutoffFor: (link) => Math.max(a.cutoffFor(link), b.cutoffFor(link)),
  };
}

/**
 * What has been revoked of one user's. An entry is for one id. With `*` in place of the id, it is for all that was
 * issued up to its time. It never changes.
 */
export class RevocationList {
  static readonly EMPTY = new RevocationList({});
  private readonly entries: ReadonlyMap<string, Entries[string]>;

  constructor(entries: Entries) {
    this.entries = new Map(Object.entries(entries));
  }

  get size(): number {
    return this.entries.size;
  }

  /** From then on, it revokes nothing that would still work. */
  get expiresAt(): number {
    return Math.max(0, ...[...this.entries.values()].map(([, expiresAt]) => expiresAt));
  }

  has({ link, id, issuedAt }: Revocable): boolean {
    return this.size > 0 && (this.entries.has(keyOf(link, id)) || issuedAt <= this.cutoffFor(link));
  }

  /** All that was issued up to this time is revoked. */
  cutoffFor(link: string | undefined): number {
    const timeAt = (key: string): number => this.entries.get(key)?.[0] ?? -1;
    return Math.max(timeAt(ALL), timeAt(keyOf(link, ALL)));
  }

  with({ link, id, issuedAt, expiresAt }: Revocable, now: number): RevocationList {
    const entries = new Map([...this.entries].filter(([, [, until]]) => until > now));
    entries.set(keyOf(link, id), [issuedAt, expiresAt]);
    const keysOf = (each: string | undefined): string[] =>
      [...entries.keys()].filter((key) => each !== undefined && linkOf(key) === each);

    const replace = (keys: readonly string[], by: string): void => {
      const times = keys.map((key) => entries.get(key) ?? [0, 0]);
      for (const key of keys) entries.delete(key);
      // Another replica's clock may be ahead. Nothing but a share link's session lasts over a day.
      const cutoff = Math.max(now, ...times.map(([from]) => from));
      entries.set(by, [cutoff, Math.max(now + DAY * 1000, ...times.map(([, until]) => until))]);
    };
    if (keysOf(link).length > MAX_FOR_ONE_LINK) replace(keysOf(link), keyOf(link, ALL));
    if (entries.size > MAX_ENTRIES) {
      const links = [...new Set([...entries.keys()].map(linkOf))];
      const [most = []] = links.map(keysOf).sort((a, b) => b.length - a.length);
      // So that one link's visitors do not end the sessions of another's, while they have any of their own.
      const crowded = keysOf(link).length > 1 ? keysOf(link) : most;
      if (crowded.length > 1) replace(crowded, keyOf(linkOf(crowded[0] as string), ALL));
      else replace([...entries.keys()], ALL);
    }
    return new RevocationList(Object.fromEntries(entries));
  }

  toJSON(): Entries {
    return Object.fromEntries(this.entries);
  }
}

function keyOf(link: string | undefined, id: string): string {
  return link === undefined ? id : `${link}/${id}`;
}

function linkOf(key: string): string | undefined {
  return key.includes('/') ? key.split('/', 1)[0] : undefined;
}
