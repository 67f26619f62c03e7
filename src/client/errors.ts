import type { IncomingMessage } from 'node:http';
import { jsonIn, textAt } from '../contract/dot-path.js';

const MAX_ERROR_BYTES = 16 * 1024;

/** An answer with a status of 400 or more, or no answer. */
export class SluiceError extends Error {
  constructor(
    message: string,
    /** Absent if the connection failed. */
    readonly status?: number,
    /** The step that refused, if it was the gateway and not the workload. */
    readonly step?: string,
  ) {
    super(message);
    this.name = 'SluiceError';
  }
}

/** Whether the same request may well succeed in a moment. */
export function isTransient(error: unknown): boolean {
  return error instanceof SluiceError && [undefined, 429, 502, 503, 504].includes(error.status);
}

export function connectionError(url: URL, error: NodeJS.ErrnoException): SluiceError {
  return new SluiceError(`the connection to ${url.origin} failed: ${error.message || error.code}`);
}

export async function errorOf(response: IncomingMessage): Promise<SluiceError> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  response.on('data', (chunk: Buffer) => {
    chunks.push(chunk);
    bytes += chunk.length;
    if (bytes > MAX_ERROR_BYTES) response.destroy();
  });
  await new Promise((resolve) => response.on('error', () => {}).on('close', resolve));
  const body = Buffer.concat(chunks).toString();
  const said = textAt(jsonIn(body), 'message') ?? (body.trim().slice(0, 300) || response.statusMessage);
  return new SluiceError(
    `${said} (${response.statusCode})`,
    response.statusCode,
    response.headers['sluice-error']?.toString(),
  );
}
