import { type BigIntStats, closeSync, constants, fstatSync, openSync, readSync } from 'node:fs';
import type { FastifyReply } from 'fastify';
import type { FileInfo } from '../../protocol/files.js';
import { clock } from '../../support/clock.js';
import { unchangedChunks, written } from '../../support/file-bytes.js';
import { Semaphore } from '../../support/semaphore.js';
import { yieldIfDue } from '../../support/time-slice.js';
import { agentsOwn } from './guard.js';
import { infoOf, listPage } from './list.js';
import { missing, notAFile, Problem } from './problems.js';
import { checkIfMatch, etagOf, type FileRequest, matchesNone } from './request.js';
import type { Tree } from './tree.js';
import { BelowFile, type Place } from './walk.js';

const MAX_READS = 64;
const STALL_MS = 5 * 60_000;
const MAX_TOKEN_BYTES = 16 * 1024;
/** A file's times move in steps of up to this, so a write within one step of the last would not show. */
const TICK_MS = 10;

/** GET and HEAD. */
export class Reads {
  private readonly open = new Semaphore(MAX_READS);
  private readonly listings = new Semaphore(2);

  constructor(private readonly tree: Tree) {}

  stat({ path, follow }: FileRequest<'stat'>): Promise<FileInfo & { root: string }> {
    const { root } = this.tree;
    return this.visit(path, follow, ({ directory, names, existing }) => ({
      ...infoOf(directory, names.at(-1) ?? '.', existing.stats),
      name: path.split('/').findLast((name) => name !== '') ?? '.',
      root,
    }));
  }

  async send(request: FileRequest<'read'>, reply: FastifyReply): Promise<void> {
    if (!this.open.hasRoom)
      throw new Problem(429, `must wait: ${MAX_READS} others are being read; try again`);
    await this.open.run(() =>
      this.visit(request.path, true, (place) =>
        place.existing.stats.isDirectory()
          ? this.sendPage(place, request, reply)
          : this.sendFile(place, request, reply),
      ),
    );
  }

  private visit<Result>(
    path: string,
    follows: boolean,
    task: (place: Place) => Result | Promise<Result>,
  ): Promise<Result> {
    return this.tree.visit(path, follows ? 'follow' : 'keep', task).catch((error: unknown) => {
      throw error instanceof BelowFile ? missing() : error;
    });
  }

  private async sendPage(place: Place, request: FileRequest<'read'>, reply: FastifyReply): Promise<void> {
    const body = Buffer.from(JSON.stringify(await this.listings.run(() => listPage(place, request))));
    const headers = { 'Content-Type': 'application/json', 'Content-Length': body.length };
    await answer(reply, 200, headers, [body].values());
  }

  private async sendFile(place: Place, request: FileRequest<'read'>, reply: FastifyReply): Promise<void> {
    const found = place.existing;
    if (!found.stats.isFile()) throw notAFile(false);
    const file = openSync(found.path, constants.O_RDONLY | constants.O_NONBLOCK);
    try {
      if (Math.abs(clock.wallTime() - Number(found.stats.ctimeMs)) <= TICK_MS) await clock.sleep(TICK_MS);
      const stats = fstatSync(file, { bigint: true });
      if (this.isToken(file, stats)) throw agentsOwn();
      checkIfMatch(request, stats);
      const response = reply.raw.setHeader('ETag', etagOf(stats)).setHeader('Accept-Ranges', 'bytes');
      if (!matchesNone(request, stats)) return await answer(reply, 304, {}, [].values());

      const size = Number(stats.size);
      const range = rangeOf(request, stats);
      const { start, end } = range ?? { start: 0, end: size };
      if (range && start >= end) {
        response.setHeader('Content-Range', `bytes */${size}`);
        throw new Problem(416, `has only ${size} bytes`);
      }
      const headers = {
        'Content-Type': 'application/octet-stream',
        'Content-Disposition': 'attachment',
        'Content-Length': end - start,
        ...(range && { 'Content-Range': `bytes ${start}-${end - 1}/${size}` }),
      };
      await answer(reply, range ? 206 : 200, headers, unchangedChunks(file, stats, start, end));
    } finally {
      closeSync(file);
    }
  }

  /** By its text, for a copy, and for a hard link that a rotation has left behind. */
  private isToken(file: number, { size }: BigIntStats): boolean {
    if (size > MAX_TOKEN_BYTES) return false;
    const bytes = Buffer.alloc(Number(size));
    readSync(file, bytes, 0, bytes.length, 0);
    return this.tree.token.is(bytes.toString().trim());
  }
}

/** RFC 9110, section 14.2: a `Range` that is malformed, or has several parts, may be ignored. */
function rangeOf({ headers }: FileRequest, stats: BigIntStats): { start: number; end: number } | undefined {
  const [, first, last] = /^bytes=(\d*)-(\d*)$/i.exec(headers.range ?? '') ?? [];
  if (!(first || last) || (headers['if-range'] ?? etagOf(stats)) !== etagOf(stats)) return undefined;
  const size = Number(stats.size);
  if (!first) return { start: Math.max(0, size - Number(last)), end: size };
  if (last && Number(last) < Number(first)) return undefined;
  return { start: Number(first), end: last ? Math.min(size, Number(last) + 1) : size };
}

/** A failure of the first chunk is thrown. A later one cuts the answer short of its stated length. */
async function answer(
  reply: FastifyReply,
  status: number,
  headers: Record<string, string | number>,
  chunks: Iterator<Buffer>,
): Promise<void> {
  let next = reply.request.method === 'HEAD' ? undefined : chunks.next();
  const response = reply.hijack().raw.writeHead(status, headers);
  const over = new AbortController();
  const timer = clock.setTimeout(() => over.abort(), STALL_MS);
  response.once('close', () => over.abort());
  if (response.destroyed) over.abort();
  try {
    for (; next && !next.done; next = chunks.next()) {
      await written(response, next.value, over.signal);
      timer.refresh();
      await yieldIfDue();
    }
    response.end();
  } catch {
    response.destroy();
  } finally {
    clock.clear(timer);
  }
}
