import { randomUUID } from 'node:crypto';
import { accessSync, constants, lstatSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { finished } from 'node:stream';
import { namesDirectory } from '../../protocol/files.js';
import { clock } from '../../support/clock.js';
import { notAFile, Problem } from './problems.js';
import { checkConditions, etagOf, type FileRequest } from './request.js';
import { StagedFile } from './staged-file.js';
import type { Tree } from './tree.js';
import type { Place } from './walk.js';

const MAX_UPLOADS = 64;
/** With no byte, within a request or between two. */
const STALL_MS = 5 * 60_000;

type Part = FileRequest<'write' | 'append'>;

interface Upload {
  readonly id: string;
  readonly path: string;
  readonly staged: StagedFile;
  readonly timer: NodeJS.Timeout;
  /** Set while a request has it. That request then ends it. */
  interrupt?: ((problem: Problem) => void) | undefined;
}

/** Files on their way in. One may take several requests, since an API server cuts each after a minute. */
export class Uploads {
  private readonly open = new Map<string, Upload>();

  constructor(private readonly tree: Tree) {}

  async append(part: FileRequest<'append'>, body: IncomingMessage): Promise<void> {
    const upload = await this.receive(part, body);
    upload.interrupt = undefined;
  }

  async write(part: FileRequest<'write'>, body: IncomingMessage): Promise<{ etag: string; isNew: boolean }> {
    const upload = await this.receive(part, body);
    try {
      return await this.tree.change(part.path, 'follow', async (place, begin) => {
        checkTarget(part, place);
        begin();
        place.makeParents();
        await upload.staged.install(place.entry, place.found?.stats, part.mode);
        return { etag: etagOf(lstatSync(place.entry, { bigint: true })), isNew: !place.found };
      });
    } finally {
      await this.end(upload);
    }
  }

  async cancel(id: string, problem = new Problem(409, 'was not written: its upload was cancelled')) {
    const upload = this.open.get(id);
    if (upload?.interrupt) upload.interrupt(problem);
    else if (upload) await this.end(upload);
  }

  async close(): Promise<void> {
    await Promise.all([...this.open.values()].map((upload) => this.end(upload)));
  }

  /** Any failure of the body ends the upload. */
  private async receive(part: Part, body: IncomingMessage): Promise<Upload> {
    if (part.headers['content-range'] !== undefined)
      throw new Problem(400, 'is written whole, so a PUT takes no Content-Range');
    const id = part.upload ?? randomUUID();
    const upload = this.open.get(id) ?? (part.offset === 0 ? this.start(id, part) : undefined);
    if (!upload || upload.interrupt || upload.path !== part.path || upload.staged.length !== part.offset)
      throw new Problem(409, 'was not written: the agent lacks the parts before this one; send it again');
    try {
      await new Promise<void>((resolve, reject) => {
        const stop = (error: unknown): void => {
          body.off('data', take);
          reject(error);
        };
        const take = (chunk: Buffer): void => {
          try {
            upload.staged.append(chunk);
            upload.timer.refresh();
          } catch (error) {
            stop(error);
          }
        };
        upload.interrupt = stop;
        finished(body.on('data', take), (error) =>
          error ? stop(new Problem(400, 'was not written: the body was cut short')) : resolve(),
        );
      });
    } catch (error) {
      await this.end(upload);
      throw error;
    }
    return upload;
  }

  /** What would fail at the end is refused before any byte is sent in vain. */
  private start(id: string, part: Part): Upload {
    if (this.open.size >= MAX_UPLOADS)
      throw new Problem(429, `must wait: ${MAX_UPLOADS} others are being written; try again`);
    const place = this.tree.find(part.path, 'follow');
    try {
      checkTarget(part, place);
      accessSync(place.directory.path, constants.W_OK);
      const staged = StagedFile.create(this.tree, place);
      const stall = (): void => void this.cancel(id, new Problem(408, 'was not written: its upload stalled'));
      const upload = { id, path: part.path, staged, timer: clock.setTimeout(stall, STALL_MS).unref() };
      this.open.set(id, upload);
      return upload;
    } finally {
      place.close();
    }
  }

  private async end({ id, staged, timer }: Upload): Promise<void> {
    clock.clear(timer);
    this.open.delete(id);
    await staged.close();
  }
}

function checkTarget(part: Part, { found }: Place): void {
  if (found && !found.stats.isFile()) throw notAFile(found.stats.isDirectory());
  if (namesDirectory(part.path)) throw new Problem(400, 'names a directory; "?op=mkdir" makes one');
  checkConditions(part, found?.stats);
}
