import { expired } from '../../../contract/collection.js';
import type { Row } from './row.js';

const VERSION = /^1(\d{9})(\d{9})$/;
const DIGITS = 9;
/** The `content` of a row that a watcher has, in some earlier form. */
const OUTDATED = 0;

export interface RowEvent {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED';
  readonly row: Row;
  /** The watcher's, once it has had this event. */
  readonly resourceVersion: string;
}

/**
 * The rows that a watcher has. Its `resourceVersion` is a hash of which rows those are, and one of what they say.
 * So any replica can resume a watch, and none keeps a history.
 */
export class SeenRows {
  private readonly rows = new Map<string, Row>();
  private identity = 0;
  private content = 0;

  constructor(rows: readonly Row[] = []) {
    for (const row of rows) this.put(row);
  }

  /** Throws a 410 if a row has gone since that version, or an old one has come. */
  static at(resourceVersion: string, rows: readonly Row[]): SeenRows {
    const [, identity, content] = (VERSION.exec(resourceVersion) ?? []).map(Number);
    const createdAt = ({ object }: Row): string => object.metadata.creationTimestamp ?? '';
    const older = rows.toSorted((a, b) => createdAt(a).localeCompare(createdAt(b)));
    const seen = new SeenRows(older);
    while (seen.identity !== identity) {
      const newest = older.pop();
      if (!newest) throw expired();
      seen.drop(newest);
    }
    return seen.content === content
      ? seen
      : new SeenRows(older.map((row) => ({ ...row, content: OUTDATED })));
  }

  get size(): number {
    return this.rows.size;
  }

  get resourceVersion(): string {
    return `1${[this.identity, this.content].map((part) => `${part}`.padStart(DIGITS, '0')).join('')}`;
  }

  /** The events that bring the watcher to these rows. A Pod of a StatefulSet goes before its successor comes. */
  *follow(rows: readonly Row[]): Iterable<RowEvent> {
    const keys = new Set(rows.map(({ key }) => key));
    for (const row of this.rows.values()) {
      if (keys.has(row.key)) continue;
      this.drop(row);
      yield { type: 'DELETED', row, resourceVersion: this.resourceVersion };
    }
    for (const row of rows) {
      const before = this.rows.get(row.key);
      if (before) this.drop(before);
      this.put(row);
      if (before?.content !== row.content)
        yield { type: before ? 'MODIFIED' : 'ADDED', row, resourceVersion: this.resourceVersion };
    }
  }

  private put(row: Row): void {
    this.rows.set(row.key, row);
    this.toggle(row);
  }

  private drop(row: Row): void {
    this.rows.delete(row.key);
    this.toggle(row);
  }

  private toggle({ identity, content }: Row): void {
    this.identity ^= identity;
    this.content ^= content;
  }
}
