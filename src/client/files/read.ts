import type { IncomingMessage } from 'node:http';
import { Readable } from 'node:stream';
import { hasStatus, SluiceError } from '../errors.js';
import { retrying } from '../exec.js';
import { type FileCalls, isJson, malformed } from './calls.js';
import type { FileContent, ReadOptions } from './options.js';

const MAX_FRUITLESS_CUTS = 2;

export async function readFile(
  calls: FileCalls,
  path: string,
  { start = 0, end, signal }: ReadOptions,
): Promise<FileContent> {
  if (
    ![start, end ?? start].every((offset) => Number.isSafeInteger(offset) && offset >= start && offset >= 0)
  )
    throw new RangeError('start and end must be whole numbers, with 0 <= start <= end');
  const ask = (from: number, more?: object): Promise<IncomingMessage> => {
    const range = from > 0 || end !== undefined ? { Range: `bytes=${from}-${end ?? ''}` } : undefined;
    return calls.request(path, {}, { headers: { ...range, ...more }, signal });
  };

  let response: IncomingMessage;
  try {
    response = await ask(start);
  } catch (error) {
    if (!hasStatus(error, 416) || !error.answer) throw error;
    return { body: Readable.from([], { objectMode: false }), ...versionIn(error.answer) };
  }
  const { size, etag } = inspect(response, start, path);
  const stop = Math.min(size, (end ?? size) + 1);

  /** An API server cuts an answer after a minute, and the agent one that is not read. */
  async function* chunks(): AsyncGenerator<Buffer> {
    for (let at = start, fruitless = 0; ; ) {
      const from = at;
      try {
        for await (const chunk of response) {
          at += chunk.length;
          if (at > stop) break;
          yield chunk;
        }
      } catch {
        signal?.throwIfAborted();
      }
      if (at === stop) return;
      fruitless = at === from ? fruitless + 1 : 0;
      if (at > stop || fruitless > MAX_FRUITLESS_CUTS) throw malformed();
      if (body.destroyed) return;
      response = await retrying(() => {
        signal?.throwIfAborted();
        return ask(at, { 'If-Match': etag });
      }).catch((error: unknown) => {
        if (!hasStatus(error, 412)) throw error;
        throw new SluiceError(`${JSON.stringify(path)} changed while it was read`, 409);
      });
      if (inspect(response, at, path).etag !== etag) throw malformed();
    }
  }

  // Not `Readable.from`, which could not be destroyed while the generator waits for the network.
  const source = chunks();
  const body: Readable = new Readable({
    read: () =>
      void source.next().then(
        ({ done, value }) => (body.destroyed ? response.destroy() : body.push(done ? null : value)),
        (error: Error) => body.destroy(error),
      ),
    destroy(error, done) {
      if (!response.complete) response.destroy();
      else response.resume();
      done(error);
    },
  });
  return { body, size, etag };
}

/** Destroys an answer that is not the file from `start` on. */
function inspect(response: IncomingMessage, start: number, path: string): Omit<FileContent, 'body'> {
  response.on('error', () => {});
  try {
    if (isJson(response)) throw new SluiceError(`${JSON.stringify(path)} is a directory`, 409);
    const first = /^bytes (\d+)-/.exec(response.headers['content-range'] ?? '')?.[1];
    if (Number(first ?? 0) !== start) throw malformed();
    return versionIn(response);
  } catch (error) {
    response.destroy();
    throw error;
  }
}

function versionIn({ headers }: Pick<IncomingMessage, 'headers'>): Omit<FileContent, 'body'> {
  const size = Number(headers['content-range']?.split('/')[1] ?? headers['content-length']);
  if (!Number.isSafeInteger(size) || !headers.etag) throw malformed();
  return { size, etag: headers.etag };
}
