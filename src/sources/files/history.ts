import { EventEmitter, once } from 'node:events';
import { expired } from '../../contract/collection.js';
import type { Manifest } from '../../contract/dot-path.js';
import { clock } from '../../support/clock.js';
import type { Manifests } from './manifests.js';

const KEPT_VERSIONS = 8;

export interface Snapshot {
  readonly version: string;
  readonly manifests: Manifests;
}

/** The directory's last few states, so that a list's next page and a watch can go on from one. */
export class History {
  private readonly snapshots: Snapshot[] = [];
  private readonly changes = new EventEmitter().setMaxListeners(0);
  /** From the clock, so that a version from before a restart is not taken for a present one. */
  private lastVersion = clock.wallTime();

  constructor(manifests: Manifests) {
    this.add(manifests);
  }

  get newest(): Snapshot {
    return this.snapshots[0] as Snapshot;
  }

  add(manifests: Manifests): void {
    this.snapshots.unshift({ version: String(++this.lastVersion), manifests });
    this.snapshots.splice(KEPT_VERSIONS);
    this.changes.emit('change');
  }

  at(version: string): Snapshot {
    const found = this.snapshots.find((snapshot) => snapshot.version === version);
    if (!found) throw expired();
    return found;
  }

  /** The newest, once that is another one. */
  async after({ version }: Snapshot, signal: AbortSignal): Promise<Snapshot> {
    if (this.newest.version === version) await once(this.changes, 'change', { signal });
    return this.newest;
  }
}

/** The object with the snapshot's version, in place of any that its file gives. */
export function at({ version }: Snapshot, object: Manifest): Manifest {
  return { ...object, metadata: { ...(object.metadata as Manifest), resourceVersion: version } };
}
