import { jsonOf } from '../../../contract/dot-path.js';
import { trimObject } from '../../../contract/trim.js';
import type { PodSummary } from '../pod-summary.js';
import type { PodEvent } from '../pods.js';
import type { Summarized } from '../show-pods.js';

const MAX_BYTES = { state: 8 * 1024 * 1024, recent: 2 * 1024 * 1024 };
const CHANGE_BYTES = 400;

/** One Pod's change. */
export interface Change extends Summarized {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED';
  /** Of the object's change. Several members' changes can have the same. */
  readonly version: bigint;
  readonly bytes: number;
  /** The Pod's labels before it, if the history has the state. */
  before?: PodSummary['labels'] | undefined;
}

export interface Bookmark extends Extract<PodEvent, { type: 'BOOKMARK' }> {
  readonly version: bigint;
  readonly bytes: number;
}

/** Memory that many histories share. */
export interface Room {
  freeBytes: number;
}

export function changeOf(type: Change['type'], version: bigint, { summary, object }: Summarized): Change {
  const trimmed = trimObject(object);
  const json = jsonOf(trimmed);
  const bytes = CHANGE_BYTES + 2 * ((json?.length ?? 0) + JSON.stringify(summary.labels).length);
  return { type, version, summary, object: json ? trimmed : {}, bytes };
}

/** What a watcher who joins a feed has missed: the latest changes, or each Pod as it is now. */
export class History {
  /** It had the state, and has run out of room for it. */
  isTooLarge = false;
  /** The last change of each Pod that exists. */
  private state: Map<string, Change> | undefined;
  private readonly recent = new Set<Change>();
  private readonly bytes = { state: 0, recent: 0 };

  /** Every change after the version `floor` is kept. Without one, none is. */
  constructor(
    private readonly room: Room,
    keepsState: boolean,
    public floor: bigint | undefined,
  ) {
    this.state = keepsState ? new Map() : undefined;
  }

  get hasState(): boolean {
    return this.state !== undefined;
  }

  /** For Pods that were there at the floor. */
  seed(changes: readonly (Change | Bookmark)[]): void {
    for (const change of changes) if (change.type !== 'BOOKMARK') this.apply(change);
  }

  add(change: Change): void {
    this.apply(change);
    if (this.floor === undefined) return;
    this.recent.add(change);
    this.charge('recent', change.bytes);
    for (const oldest of this.recent) {
      if (this.fits('recent')) break;
      this.recent.delete(oldest);
      this.charge('recent', -oldest.bytes);
      this.floor = oldest.version;
    }
  }

  /** Undefined if it cannot tell them all. */
  after(version: bigint): Change[] | undefined {
    if (this.floor === undefined || version < this.floor) return undefined;
    return [...this.recent].filter((change) => change.version > version);
  }

  /** Each Pod, as if it had just been added. */
  snapshot(isWanted: (summary: PodSummary) => boolean): Change[] | undefined {
    const wanted = this.state && [...this.state.values()].filter(({ summary }) => isWanted(summary));
    return wanted?.map((change) => ({ ...change, type: 'ADDED', before: undefined }));
  }

  /** For good. */
  drop(): void {
    this.state = this.floor = undefined;
    this.recent.clear();
    for (const part of ['state', 'recent'] as const) this.charge(part, -this.bytes[part]);
  }

  private apply(change: Change): void {
    if (!this.state) return;
    const key = `${change.summary.namespace}/${change.summary.name}`;
    const before = this.state.get(key);
    change.before = before?.summary.labels;
    if (change.type === 'DELETED') this.state.delete(key);
    else this.state.set(key, change);
    this.charge('state', (this.state.get(key)?.bytes ?? 0) - (before?.bytes ?? 0));
    if (this.fits('state')) return;
    this.isTooLarge = true;
    this.state = undefined;
    this.charge('state', -this.bytes.state);
  }

  private fits(part: keyof typeof MAX_BYTES): boolean {
    return this.bytes[part] <= MAX_BYTES[part] && this.room.freeBytes >= 0;
  }

  private charge(part: keyof typeof MAX_BYTES, bytes: number): void {
    this.bytes[part] += bytes;
    this.room.freeBytes -= bytes;
  }
}
