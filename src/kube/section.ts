import { dirname, resolve } from 'node:path';
import { field, isRecord } from '../contract/dot-path.js';

export type Warn = (message: string) => void;

/** A map in a kubeconfig. Its messages name the file and the field, and never quote a value. */
export class Section {
  constructor(
    readonly value: unknown,
    readonly file: string,
    /** What comes before a field's name in a message. */
    private readonly label: string,
    private readonly onWarning: Warn,
  ) {}

  keys(): string[] {
    return isRecord(this.value) ? Object.keys(this.value) : [];
  }

  /** An empty text counts as absent, as in Go. */
  has(key: string): boolean {
    return (field(this.value, key) ?? '') !== '';
  }

  text(key: string): string | undefined {
    return this.asText(key, field(this.value, key)) || undefined;
  }

  texts(key: string): string[] {
    return this.list(key).map((item) => this.asText(key, item));
  }

  /** kubectl reads YAML 1.1, where these words are booleans too. */
  flag(key: string): boolean {
    const value = field(this.value, key) ?? false;
    if (typeof value === 'boolean') return value;
    if (typeof value === 'string' && /^(?:y|yes|on|n|no|off)$/i.test(value))
      return /^(?:y|yes|on)$/i.test(value);
    throw this.error(key, 'must be true or false, with no quotes');
  }

  /** Relative to the kubeconfig that holds it. */
  path(key: string): string | undefined {
    const path = this.text(key);
    return path && resolve(dirname(this.file), path);
  }

  section(key: string, label = `${this.label}${key}.`): Section {
    const value = field(this.value, key);
    if (value !== undefined && !isRecord(value)) throw this.error(key, 'must be a map');
    return new Section(value, this.file, label, this.onWarning);
  }

  sections(key: string): Section[] {
    return this.list(key).map((item) => new Section(item, this.file, `${this.label}${key}.`, this.onWarning));
  }

  refuseBoth(key: string, other: string): void {
    if (this.has(key) && this.has(other)) throw this.error(key, `and ${other} are both set; remove one`);
  }

  warnOfFieldsOtherThan(known: readonly string[]): void {
    for (const key of this.keys())
      if (!known.includes(key)) this.warn(key, 'is not a known field, and is ignored');
  }

  warn(key: string, problem: string): void {
    this.onWarning(this.error(key, problem).message);
  }

  error(key: string, problem: string): Error {
    return new Error(`${this.file}: ${this.label}${key} ${problem}`);
  }

  private list(key: string): readonly unknown[] {
    const value = field(this.value, key) ?? [];
    if (!Array.isArray(value)) throw this.error(key, 'must be a list');
    return value;
  }

  private asText(key: string, value: unknown): string {
    if (typeof (value ?? '') === 'string') return String(value ?? '');
    throw this.error(key, `must be text${typeof value === 'object' ? '' : '; put it in quotes'}`);
  }
}
