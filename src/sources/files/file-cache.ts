import { statSync } from 'node:fs';
import { inTurns } from '../../support/time-slice.js';

const TRANSIENT_ERRORS = ['EMFILE', 'ENFILE', 'ENOMEM', 'EIO', 'ESTALE'];

/** Whether a read failed for a reason that is not in the file, such as a lack of file descriptors. */
export function isTransient(error: unknown): boolean {
  return error instanceof Error && TRANSIENT_ERRORS.includes(String(error.cause));
}

type Entry<Value> = { readonly version: string } & ({ readonly value: Value } | { readonly error: unknown });

/** What was read from each file, kept until that file changes. Polling works where watching does not, as on NFS. */
export class FileCache<Value> {
  private entries = new Map<string, Entry<Value>>();

  constructor(private readonly read: (file: string) => Promise<Value>) {}

  /** Reads the files that have changed, or that failed for a transient reason. Tells whether anything is new. */
  async refresh(files: readonly string[]): Promise<boolean> {
    const entries = new Map<string, Entry<Value>>();
    let hasChanged = false;
    for await (const file of inTurns(files)) {
      const version = versionOf(file);
      const known = this.entries.get(file);
      const isSame = known?.version === version;
      const entry = isSame && !mustRetry(known) ? known : await this.entryOf(file, version);
      hasChanged ||= !isSame || mustRetry(known) !== mustRetry(entry);
      entries.set(file, entry);
    }
    hasChanged ||= entries.size !== this.entries.size;
    this.entries = entries;
    return hasChanged;
  }

  /** Of a file in the last refresh. Throws what its read threw. */
  get(file: string): Value {
    const entry = this.entries.get(file) as Entry<Value>;
    if ('error' in entry) throw entry.error;
    return entry.value;
  }

  private entryOf(file: string, version: string): Promise<Entry<Value>> {
    return this.read(file).then(
      (value) => ({ version, value }),
      (error: unknown) => ({ version, error }),
    );
  }
}

function mustRetry(entry: Entry<unknown>): boolean {
  return 'error' in entry && isTransient(entry.error);
}

/** Needs no file descriptor. With thousands of files, it also costs a fraction of the thread pool's round trips. */
function versionOf(file: string): string {
  try {
    const { ino, size, ctimeMs } = statSync(file);
    return `${ino} ${size} ${ctimeMs}`;
  } catch (error) {
    return `${(error as NodeJS.ErrnoException).code}`;
  }
}
