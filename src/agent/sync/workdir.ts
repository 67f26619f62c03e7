import { createHash, randomUUID } from 'node:crypto';
import { realpathSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { Refusal } from '../../contract/refusal.js';
import type { Batch, SyncRequest } from '../../protocol/sync.js';
import { type Manifest, type RefusedFile, SYNC_VERSION } from '../../protocol/sync-format.js';
import { Semaphore } from '../../support/semaphore.js';
import { orElse } from '../or-else.js';
import { BatchSync } from './batch.js';
import { whyUnwritable } from './disk.js';
import { FileHashes, type FileState } from './hashes.js';
import { type Changes, JsonSync } from './json-call.js';
import { SyncRecord } from './record.js';
import { Uploads } from './uploads.js';
import { TreeWriter } from './writer.js';

const NO_WORKDIR =
  "the working directory is /, where sync writes nothing; set the container's workingDir, or the agent's --workdir, to the app's directory";

interface SourceVersion {
  readonly sourceRevision?: number | undefined;
  readonly sourceDigest?: string | undefined;
}

/** The working directory, and what has been synced into it. */
export class Workdir {
  /** What the tree is known to be: nothing, after a change that had no revision. */
  current: SourceVersion = {};
  /** Outlives `current`, so that a late sync cannot take the tree back. */
  private newest: SourceVersion = {};
  private readonly lock = new Semaphore(1);
  readonly agentID = randomUUID();
  private readonly hashes: FileHashes;
  private readonly record: SyncRecord;
  private readonly uploads = new Uploads();

  /** `root` is a real path. The record is read at the first sync, so that it does not hold up the app. */
  constructor(
    private readonly root: string,
    warn: (message: string) => void,
  ) {
    this.hashes = new FileHashes(root);
    this.record = new SyncRecord(root, this.hashes, warn);
  }

  async sync(request: SyncRequest): Promise<(Changes & SourceVersion) | Manifest> {
    const { describe, files, deletePaths, sourceRevision, sourceDigest } = request;
    if (describe === true) return this.manifest(true);
    if (describe) return this.change(async () => this.manifestOf(await this.hashes.describe(describe)));
    // A restart alone needs no directory to write to.
    if (!files?.length && !deletePaths?.length && !sourceRevision && !sourceDigest)
      return this.lock.run(async () => ({ changed: [], deleted: [], ...this.current }));
    return this.change(async (writer) => {
      const version = this.versionAfter(request);
      const changes = await new JsonSync(writer, this.record, request).apply(() => {
        this.current = {};
      });
      if (version.sourceRevision) this.current = this.newest = version;
      return { ...changes, ...this.current };
    });
  }

  async manifest(withFiles: boolean): Promise<Manifest> {
    if (!withFiles) return this.manifestOf([]);
    return this.withRecord(async () => {
      const { record, hashes } = this;
      const files = await hashes.describe(record.files.keys());
      // One that has gone is forgotten, or a sync would take what the workload later makes there for its own.
      const present = new Set(files.map(({ path }) => path));
      for (const path of record.files.keys()) if (!present.has(path)) record.forget(path);
      hashes.keepOnly(record.files);
      return this.manifestOf(files);
    });
  }

  applyBatch(batch: Batch): Promise<RefusedFile[]> {
    return this.change((writer) => {
      this.current = {};
      return new BatchSync(writer, this.record, this.hashes, this.uploads, batch).apply();
    });
  }

  /** For a change that is no sync's, and so counts as the workload's own. It calls `begin` before it changes anything. */
  betweenSyncs<Result>(task: (begin: () => void) => Promise<Result>): Promise<Result> {
    return this.lock.run(() =>
      task(() => {
        this.current = {};
      }),
    );
  }

  private manifestOf(states: readonly FileState[]): Manifest {
    const files = states.map((file) => this.record.manifestEntry(file));
    return { version: SYNC_VERSION, agentID: this.agentID, files };
  }

  private withRecord<Result>(task: () => Promise<Result>): Promise<Result> {
    return this.lock.run(async () => {
      if (this.root === '/') throw conflict(NO_WORKDIR);
      await this.record.open();
      try {
        return await task();
      } finally {
        this.record.save();
      }
    });
  }

  /** Where no file at all could be written, it says so once. */
  private change<Result>(task: (writer: TreeWriter) => Promise<Result>): Promise<Result> {
    return this.withRecord(() => {
      const { volumes, files } = this.record.mounts;
      const reason = whyUnwritable(this.root);
      if (reason && [...volumes, ...files].every((path) => whyUnwritable(join(this.root, path))))
        throw conflict(`the working directory ${this.root} ${reason}`);
      const writer = new TreeWriter(this.root, this.record);
      return task(writer).finally(() => writer.close());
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

  private versionAfter({ sourceRevision, sourceDigest, files }: SyncRequest): SourceVersion {
    const digest = digestOf(files ?? []);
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
  return orElse(() => (statSync(path).isDirectory() ? realpathSync(path) : undefined), undefined);
}

function digestOf(files: readonly { path: string; content: string }[]): string {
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
