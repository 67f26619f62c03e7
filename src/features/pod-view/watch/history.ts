import { jsonOf } from '../../../contract/dot-path.js';
import { trimObject } from '../../../contract/trim.js';
import type { PodSummary } from '../pod-summary.js';
import type { Summarized } from '../show-pods.js';

const MAX_STATE_BYTES = 8 * 1024 * 1024;
const MAX_RECENT_BYTES = 2 * 1024 * 1024;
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
  private stateBytes = 0;
  private recentBytes = 0;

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

  /** For a Pod that was there at the floor. */
  seed(change: Change): void {
    if (!this.state) return;
    const key = `${change.summary.namespace}/${change.summary.name}`;
    const before = this.state.get(key);
    change.before = before?.summary.labels;
    if (change.type === 'DELETED') this.state.delete(key);
    else this.state.set(key, change);
    this.chargeState((change.type === 'DELETED' ? 0 : change.bytes) - (before?.bytes ?? 0));
    if (this.stateBytes <= MAX_STATE_BYTES && this.room.freeBytes >= 0) return;
    this.isTooLarge = true;
    this.dropState();
  }

  add(change: Change): void {
    this.seed(change);
    if (this.floor === undefined) return;
    this.recent.add(change);
    this.chargeRecent(change.bytes);
    for (const oldest of this.recent) {
      if (this.recentBytes <= MAX_RECENT_BYTES && this.room.freeBytes >= 0) break;
      this.recent.delete(oldest);
      this.chargeRecent(-oldest.bytes);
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
    this.dropState();
    this.floor = undefined;
    this.recent.clear();
    this.chargeRecent(-this.recentBytes);
  }

  private dropState(): void {
    this.state = undefined;
    this.chargeState(-this.stateBytes);
  }

  private chargeState(bytes: number): void {
    this.stateBytes += bytes;
    this.room.freeBytes -= bytes;
  }

  private chargeRecent(bytes: number): void {
    this.recentBytes += bytes;
    this.room.freeBytes -= bytes;
  }
}
