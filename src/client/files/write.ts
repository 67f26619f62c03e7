import { randomUUID } from 'node:crypto';
import type { ClientRequest } from 'node:http';
import { clock } from '../../support/clock.js';
import { CHUNK_BYTES, written } from '../../support/file-bytes.js';
import { type FileCalls, malformed, octal, type Query } from './calls.js';
import type { WriteOptions } from './options.js';

/** A file up to this size takes one request. */
const SMALL_BYTES = 256 * 1024;
/** Well within the minute that an API server gives a request, and the time that a gateway takes to drain. */
const PART_MS = 10_000;
const CANCEL_MS = 2000;

/** Each chunk may be only lent, until the next is asked for. */
export type Chunks = Iterable<Uint8Array | string> | AsyncIterable<Uint8Array | string>;

/** The file appears with the last request, and only if `chunks` has ended well. */
export async function writeFile(
  calls: FileCalls,
  path: string,
  chunks: Chunks,
  { mode, ifMatch, ifNoneMatch, signal }: WriteOptions,
): Promise<{ etag: string }> {
  const headers = {
    ...(ifMatch !== undefined && { 'If-Match': ifMatch }),
    ...(ifNoneMatch !== undefined && { 'If-None-Match': ifNoneMatch }),
  };
  const first: Buffer[] = [];
  let upload: string | undefined;
  let offset = 0;
  let part: Part | undefined;
  try {
    for await (const chunk of inPieces(chunks)) {
      signal?.throwIfAborted();
      if (!upload && offset + chunk.length <= SMALL_BYTES) first.push(Buffer.from(chunk));
      else {
        if (!upload) {
          upload = randomUUID();
          // This one can be sent again. So it is the one that meets a wake, an old token or a refusal.
          const body = Buffer.concat(first.splice(0));
          await calls.change(path, { op: 'append', upload, offset: 0 }, { headers, body, signal });
        }
        if (!part?.isOpen) {
          await part?.end();
          part = await Part.open(calls, path, { op: 'append', upload, offset }, signal);
        }
        await part.write(chunk);
      }
      offset += chunk.length;
    }
    await part?.end();
    const query = { mode: octal(mode), upload, offset: upload && offset };
    const { etag } = (await calls.change(path, query, { headers, body: Buffer.concat(first), signal }))
      .headers;
    if (!etag) throw malformed();
    return { etag };
  } catch (error) {
    part?.destroy();
    const soon = { signal: AbortSignal.timeout(CANCEL_MS) };
    if (upload) await calls.change(path, { op: 'cancel', upload }, soon).catch(() => {});
    throw error;
  }
}

async function* inPieces(chunks: Chunks): AsyncGenerator<Uint8Array> {
  for await (const chunk of chunks) {
    const bytes = typeof chunk === 'string' ? Buffer.from(chunk) : chunk;
    if (!(bytes instanceof Uint8Array)) throw new TypeError('a file is written from bytes or text');
    for (let at = 0; at < bytes.length; at += CHUNK_BYTES) yield bytes.subarray(at, at + CHUNK_BYTES);
  }
}

/** One request of an upload. It takes as many bytes as come in its time. */
class Part {
  private request: ClientRequest | undefined;
  private timer: NodeJS.Timeout | undefined;
  private answered: Promise<void> = Promise.resolve();
  private readonly over = new AbortController();

  static open(calls: FileCalls, path: string, query: Query, signal: AbortSignal | undefined): Promise<Part> {
    const part = new Part();
    return new Promise((resolve, reject) => {
      part.answered = calls
        .stream(path, query, signal, (request) => {
          part.request = request;
          part.timer = clock.setTimeout(() => request.end(), PART_MS);
          resolve(part);
        })
        .finally(() => clock.clear(part.timer));
      part.answered.then(
        () => part.over.abort(malformed()),
        (error: unknown) => {
          part.over.abort(error);
          reject(error);
        },
      );
    });
  }

  get isOpen(): boolean {
    return this.request?.writableEnded === false;
  }

  async write(chunk: Uint8Array): Promise<void> {
    await written(this.request as ClientRequest, chunk, this.over.signal).catch(async (error: unknown) => {
      // The answer says more than a broken pipe.
      await this.answered;
      if (this.isOpen) throw error;
    });
  }

  end(): Promise<void> {
    if (this.isOpen) this.request?.end();
    return this.answered;
  }

  destroy(): void {
    this.request?.destroy();
  }
}
