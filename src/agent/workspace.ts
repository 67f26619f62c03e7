import { createHash } from 'node:crypto';
import { realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { listOf, relativePath, sourceFields } from '../contract/body.js';
import { Refusal } from '../contract/refusal.js';
import { Semaphore } from '../support/semaphore.js';
import { type Changes, changeTree, isWithin, type SyncedFile } from './tree.js';

const MAX_NAME_BYTES = 255;
const MAX_DEPTH = 64;
const MAX_PATHS = 20_000;

const filePath = relativePath(2048)
  .refine((path) => path !== '.', 'must name a file')
  .refine((path) => path.split('/').length <= MAX_DEPTH, `must be at most ${MAX_DEPTH} deep`)
  .refine(
    (path) => path.split('/').every((name) => Buffer.byteLength(name) <= MAX_NAME_BYTES),
    'has a name that is too long',
  );

export const syncSchema = z.strictObject({
  files: listOf(z.strictObject({ path: filePath, content: z.string() }), MAX_PATHS).nullish(),
  deletePaths: listOf(filePath, MAX_PATHS).nullish(),
  restart: z.enum(['always', 'auto', '']).nullish(),
  ...sourceFields,
});

export interface SourceVersion {
  readonly sourceRevision?: number | undefined;
  readonly sourceDigest?: string | undefined;
}

/** The working directory, and what has been synced into it since the agent started. */
export class Workspace {
  /** What the tree is known to be: nothing, after a change that had no revision. */
  current: SourceVersion = {};
  /** Outlives `current`, so that a late sync cannot take the tree back. */
  private newest: SourceVersion = {};
  private readonly synced = new Set<string>();
  private readonly oneAtATime = new Semaphore(1);

  /** `root` is a real path. */
  constructor(private readonly root: string) {}

  sync(request: z.output<typeof syncSchema>): Promise<Changes & SourceVersion> {
    return this.oneAtATime.run(async () => {
      const files = request.files ?? [];
      const version = this.versionAfter(request, files);
      const paths = new Set(files.map((file) => file.path));
      const leftOut = version.sourceRevision ? [...this.synced].filter((path) => !paths.has(path)) : [];

      const changes = await changeTree(
        this.root,
        { files, deletePaths: request.deletePaths ?? [], leftOut },
        () => {
          this.current = {};
        },
      );
      const gone = new Set([...leftOut, ...changes.deleted]);
      for (const path of this.synced) if (isWithin(path, gone)) this.synced.delete(path);
      for (const path of paths) this.synced.add(path);
      if (version.sourceRevision) this.current = this.newest = version;
      return { ...changes, ...this.current };
    });
  }

  /** Refuses a command that was meant for other sources than those in the tree. */
  checkSource({ sourceRevision, sourceDigest }: SourceVersion): void {
    const { current } = this;
    if (sourceRevision !== undefined && sourceRevision !== current.sourceRevision) {
      throw conflict(
        `sourceRevision: it is stale; the workspace is at ${current.sourceRevision ?? 'no revision'}`,
      );
    }
    if (sourceDigest !== undefined && bareDigest(sourceDigest) !== current.sourceDigest) {
      throw conflict("sourceDigest: it is not the workspace's");
    }
  }

  /** The real path of a directory inside the workspace. */
  directory(path: string): string {
    const real = realDirectory(join(this.root, path));
    if (real !== undefined && join(real, '/').startsWith(join(this.root, '/'))) return real;
    throw new Refusal(400, 'parse', 'workdir: it is not a directory inside the workspace');
  }

  private versionAfter(
    { sourceRevision, sourceDigest }: SourceVersion,
    files: readonly SyncedFile[],
  ): SourceVersion {
    const digest = digestOf(files);
    if (sourceDigest !== undefined && bareDigest(sourceDigest) !== digest) {
      throw conflict(`sourceDigest: the files have the digest ${digest}`);
    }
    if (sourceRevision === undefined) return {};
    const newest = this.newest.sourceRevision ?? 0;
    if (sourceRevision < newest) throw conflict(`sourceRevision: it is older than ${newest}`);
    if (sourceRevision === newest && digest !== this.newest.sourceDigest) {
      throw conflict(`sourceRevision: ${newest} was synced with another digest`);
    }
    return { sourceRevision, sourceDigest: digest };
  }
}

export function realDirectory(path: string): string | undefined {
  try {
    return statSync(path).isDirectory() ? realpathSync(path) : undefined;
  } catch {
    return undefined;
  }
}

function digestOf(files: readonly SyncedFile[]): string {
  // Byte order, which is not the order of JavaScript's strings.
  const sorted = files
    .map(({ path, content }) => ({ path: Buffer.from(path), content }))
    .sort((a, b) => a.path.compare(b.path));
  const hash = createHash('sha256');
  for (const { path, content } of sorted) hash.update(path).update('\0').update(content).update('\0');
  return hash.digest('hex');
}

function bareDigest(digest: string): string {
  return digest.replace('sha256:', '').toLowerCase();
}

function conflict(message: string): Refusal {
  return new Refusal(409, 'resolve', message);
}
