import { join } from 'node:path';
import {
  isExecutable,
  MAX_SYNCED_FILES,
  type ManifestEntry,
  type Synced,
} from '../../protocol/sync-format.js';
import { clock } from '../../support/clock.js';
import { removeStaging } from './disk.js';
import type { FileHashes, FileState } from './hashes.js';
import { Journal, type JournalLine } from './journal.js';
import { Mounts } from './mounts.js';

/** A journal is written anew when it has this many lines for each path, and some more. */
const MAX_LINES_PER_PATH = 3;
const SPARE_LINES = 1000;

export interface WrittenFile extends Synced {
  readonly path: string;
  readonly state: 'directory' | 'call';
}

/**
 * What syncs have made, and as what. It outlives the agent. Each volume has the journal of its own files,
 * which so lasts exactly as long as they do.
 */
export class SyncRecord {
  readonly files = new Map<string, JournalLine>();
  readonly directories = new Set<string>();
  mounts!: Mounts;
  private readonly startedAt = clock.wallTime();
  private readonly journals = new Map<string, Journal>();
  private unsaved: JournalLine[] = [];
  private pending: JournalLine[] = [];

  constructor(
    private readonly root: string,
    private readonly hashes: FileHashes,
    private readonly warn: (message: string) => void,
  ) {}

  /** Comes before each use. It finds the volumes, and reads the journals of those that are new. */
  async open(): Promise<void> {
    this.mounts = new Mounts(this.root);
    for (const volume of this.mounts.volumes) if (!this.journals.has(volume)) await this.load(volume);
  }

  manifestEntry({ path, size, sha256, mode, stamp, modifiedAt }: FileState): ManifestEntry {
    const line = this.files.get(path);
    const entry = { path, size, sha256, executable: isExecutable(mode), mode, stamp };
    if (!line) {
      const isFromImage = !this.mounts.isOnVolume(path) && modifiedAt <= (this.journals.get('.')?.since ?? 0);
      return { origin: isFromImage ? 'image' : 'workload', ...entry };
    }
    if (line.state !== 'directory' || !line.sha256)
      return { origin: line.state === 'call' ? 'call' : 'unknown', ...entry };
    return { origin: 'directory', synced: { sha256: line.sha256, mode: line.mode }, ...entry };
  }

  /** Comes before the files are written, so that a killed agent leaves none unrecorded. */
  writeAhead(files: readonly WrittenFile[]): void {
    this.pending = files.map((file) => ({ pending: true, ...file }));
    this.write(this.pending);
  }

  /** Comes before the directory is made, for the same reason. */
  addDirectory(path: string): void {
    this.add({ path, state: 'made' });
    this.write([]);
  }

  add(line: JournalLine): void {
    this.apply(line);
    this.unsaved.push(line);
  }

  forget(path: string): void {
    if (this.files.has(path) || this.directories.has(path)) this.add({ path, state: 'gone' });
  }

  save(): void {
    for (const known of [this.files, this.directories]) {
      for (const oldest of known.keys()) {
        if (known.size <= MAX_SYNCED_FILES) break;
        this.forget(oldest);
      }
    }
    this.pending = [];
    const maxLength = MAX_LINES_PER_PATH * (this.files.size + this.directories.size) + SPARE_LINES;
    this.write([]);
    for (const [volume, journal] of this.journals)
      if ((journal.length ?? 0) > maxLength) this.rewrite(volume);
  }

  private async load(volume: string): Promise<void> {
    const directory = join(this.root, volume);
    const journal = new Journal(directory, this.startedAt, this.warn);
    await removeStaging(directory);
    const pending = new Map<string, JournalLine>();
    for (const line of await journal.read()) {
      line.path = join(volume, line.path);
      if (this.mounts.volumeOf(line.path) !== volume) continue;
      pending.delete(line.path);
      if (line.pending) pending.set(line.path, line);
      else this.apply(line);
    }
    for (const { path, sha256 } of await this.hashes.describe(pending.keys())) {
      const line = pending.get(path);
      if (line?.sha256 === sha256) this.apply({ ...line, pending: undefined });
    }
    this.journals.set(volume, journal);
  }

  private apply(line: JournalLine): void {
    const { path, state } = line;
    this.files.delete(path);
    this.directories.delete(path);
    if (state === 'made') this.directories.add(path);
    else if (state !== 'gone') this.files.set(path, line);
  }

  /** What is unsaved goes first, to keep the lines in order. */
  private write(more: readonly JournalLine[]): void {
    const lines = [...this.unsaved, ...more];
    this.unsaved = [];
    for (const [volume, journal] of this.journals) {
      const own = this.linesIn(volume, lines);
      if (own.length > 0 && !journal.append(own)) this.rewrite(volume);
    }
  }

  private rewrite(volume: string): void {
    const made = [...this.directories].map((path): JournalLine => ({ path, state: 'made' }));
    const lines = [...made, ...this.files.values(), ...this.pending];
    this.journals.get(volume)?.rewrite(this.linesIn(volume, lines));
  }

  /** With paths from the volume's top, since another Pod may mount it elsewhere. */
  private linesIn(volume: string, lines: readonly JournalLine[]): JournalLine[] {
    const own = lines.filter(({ path }) => this.mounts.volumeOf(path) === volume);
    return volume === '.' ? own : own.map((line) => ({ ...line, path: line.path.slice(volume.length + 1) }));
  }
}
