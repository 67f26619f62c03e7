import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { lstat, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { jsonIn } from '../../contract/dot-path.js';
import { listOf } from '../../protocol/body.js';
import { filePath, syncedFields } from '../../protocol/sync.js';
import { MAX_SYNCED_FILES } from '../../protocol/sync-format.js';
import { yieldIfDue } from '../../support/time-slice.js';
import { append, stagingPath } from './disk.js';

const RECORD_FILE = '.sluice-synced.json';
const MAX_BYTES = 128 * 1024 * 1024;

// The workload can write to the file, so its paths are checked like a caller's.
const paths = listOf(filePath, MAX_SYNCED_FILES);
const headSchema = z.union([z.object({ since: z.number() }), z.object({ files: paths, directories: paths })]);
const lineSchema = z.object({
  path: filePath,
  /** `made` is a directory, and `gone` is no longer a sync's. */
  state: z.enum(['directory', 'call', 'unknown', 'made', 'gone']),
  sha256: syncedFields.sha256.optional(),
  mode: syncedFields.mode,
  /** It was about to be written, and holds only if the file has that hash. */
  pending: z.literal(true).optional(),
});

export type JournalLine = z.output<typeof lineSchema>;

/** A volume's record on disk: a head, and then a line of JSON for each change. */
export class Journal {
  /** How many lines the file has. Absent while it cannot be added to. */
  length: number | undefined;
  private readonly path: string;
  private hasFailed = false;

  constructor(
    private readonly directory: string,
    /** When an agent first ran here. A file that is newer, and that no sync wrote, is the workload's. */
    public since: number,
    private readonly warn: (message: string) => void,
  ) {
    this.path = join(directory, RECORD_FILE);
  }

  async read(): Promise<JournalLine[]> {
    const stats = await lstat(this.path).catch(() => undefined);
    if (!stats) return [];
    const isReadable = stats.isFile() && stats.size <= MAX_BYTES;
    const [first = '', ...rest] = (isReadable ? await readFile(this.path, 'utf8').catch(() => '') : '').split(
      '\n',
    );
    const { data: head } = headSchema.safeParse(jsonIn(first));
    if (!head) {
      this.warn(`${this.path} is unusable, so files that were synced earlier will not be deleted`);
      return [];
    }
    if ('files' in head) {
      // A volume may still hold the record of version 0.1, which lists only paths.
      this.since = Math.min(this.since, stats.mtimeMs);
      return [
        ...head.files.map((path): JournalLine => ({ path, state: 'unknown' })),
        ...head.directories.map((path): JournalLine => ({ path, state: 'made' })),
      ];
    }
    this.since = Math.min(this.since, head.since);
    const lines: JournalLine[] = [];
    for (const text of rest) {
      // An agent that was killed may have left half a line.
      const { data } = lineSchema.safeParse(jsonIn(text));
      if (data) lines.push(data);
      await yieldIfDue();
    }
    return lines;
  }

  /** Tells whether that worked. If not, the file must be written whole. */
  append(lines: readonly JournalLine[]): boolean {
    if (this.length === undefined) return false;
    try {
      append(this.path, textOf(lines));
      this.length += lines.length;
      return true;
    } catch {
      this.length = undefined;
      return false;
    }
  }

  rewrite(lines: readonly JournalLine[]): void {
    const temporary = stagingPath(this.directory);
    try {
      writeFileSync(temporary, textOf([{ since: this.since }, ...lines]), { flag: 'wx' });
      renameSync(temporary, this.path);
      this.length = lines.length;
      this.hasFailed = false;
    } catch (error) {
      const { code, syscall } = error as NodeJS.ErrnoException;
      if (!this.hasFailed)
        this.warn(`${this.path} cannot be written (${code}), so a new agent will not know what was synced`);
      this.hasFailed = true;
      if (syscall !== 'open') rmSync(temporary, { force: true });
    }
  }
}

const textOf = (lines: readonly object[]): string =>
  lines.map((line) => `${JSON.stringify(line)}\n`).join('');
