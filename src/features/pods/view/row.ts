import { hash } from 'node:crypto';
import type { Labels } from '../../../contract/labels.js';
import type { PodForm } from '../../../protocol/pod-view.js';
import { clock } from '../../../support/clock.js';
import { durationInWords } from '../../../support/duration.js';
import type { Shown } from './address.js';
import { typeOf } from './discovery.js';

/** Text, or the time since a moment. */
export type Cell = string | { readonly since: string | undefined };

export interface ShownObject {
  readonly metadata: {
    readonly name: string;
    readonly namespace: string | undefined;
    readonly uid: string | undefined;
    readonly creationTimestamp: string | undefined;
    readonly labels?: Labels;
  };
}

/** One object as a caller gets it. Nothing past this point sees the real one. */
export interface Row {
  readonly key: string;
  readonly object: ShownObject;
  readonly cells: readonly Cell[];
  /** What a field selector can ask about. */
  readonly fields: Labels;
  /** Hashes of which object it is, and of all that it says. */
  readonly identity: number;
  readonly content: number;
  /** Roughly what it holds in memory. */
  readonly bytes: number;
  /** It is a default Pod under its object's name, and is listed only when that name is asked for. */
  readonly isAlias?: boolean;
}

/** So that two fit in a `resourceVersion` of 19 digits. */
const HASH_BITS = 29;

const COLUMNS = {
  pods: ['Name', 'Ready', 'Status', 'Restarts', 'Age'],
  events: ['Last Seen', 'Type', 'Reason', 'Object', 'Message'],
  objects: ['Name', 'Ready', 'State', 'Age'],
};
const TABLE = { kind: 'Table', apiVersion: 'meta.k8s.io/v1' };

export function rowOf<Of extends ShownObject>(object: Of, cells: readonly Cell[], more: Labels = {}): Row {
  const { name, namespace = '', uid } = object.metadata;
  const key = `${namespace}/${name}/${uid}`;
  const fields = { 'metadata.name': name, 'metadata.namespace': namespace, ...more };
  const text = JSON.stringify([object, cells]);
  return { key, object, cells, fields, identity: hashOf(key), content: hashOf(text), bytes: text.length * 3 };
}

export function bytesOf(rows: readonly Row[]): number {
  return rows.reduce((sum, { bytes }) => sum + bytes, 0);
}

function hashOf(text: string): number {
  return hash('sha256', text, 'buffer').readUInt32BE() >>> (32 - HASH_BITS);
}

/** Writes rows as Kubernetes' clients read them: as objects, or as a Table. */
export class RowFormat {
  constructor(
    private readonly shown: Shown,
    private readonly form: PodForm,
  ) {}

  /** The answer to a get, or the object of a watch event. */
  one(row: Row, resourceVersion: string): object {
    const item = this.item(row, resourceVersion);
    return this.form === 'Pod' ? item : { ...this.table, metadata: { resourceVersion }, rows: [item] };
  }

  bookmark(metadata: object): object {
    return this.form === 'Pod' ? { ...typeOf(this.shown), metadata } : { ...this.table, metadata, rows: [] };
  }

  /** A list is written in pieces: this, its items with commas between, and `]}`. */
  listStart(resourceVersion: string): string {
    const { apiVersion, kind } = typeOf(this.shown);
    const metadata = { resourceVersion };
    const empty =
      this.form === 'Pod'
        ? { apiVersion, kind: `${kind}List`, metadata, items: [] }
        : { ...this.table, metadata, rows: [] };
    return JSON.stringify(empty).slice(0, -']}'.length);
  }

  item(row: Row, resourceVersion: string): object {
    const metadata = { resourceVersion, ...row.object.metadata };
    const whole = { ...typeOf(this.shown), ...row.object, metadata };
    if (this.form === 'Pod') return whole;
    const cells = row.cells.map((cell) =>
      typeof cell === 'string' ? cell : durationInWords(clock.wallTime() - Date.parse(cell.since ?? '')),
    );
    const part = { kind: 'PartialObjectMetadata', apiVersion: TABLE.apiVersion, metadata };
    return { cells, object: { None: undefined, Metadata: part, Object: whole }[this.form.includeObject] };
  }

  private get table(): object {
    const columnDefinitions = COLUMNS[typeof this.shown === 'string' ? this.shown : 'objects'].map(
      (name) => ({
        name,
        type: 'string',
        format: name === 'Name' ? 'name' : '',
        description: '',
        priority: 0,
      }),
    );
    return { ...TABLE, columnDefinitions };
  }
}
