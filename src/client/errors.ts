import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { jsonIn, textAt } from '../contract/dot-path.js';

const MAX_ERROR_BYTES = 1024 * 1024;
const MAX_MESSAGE_LENGTH = 16 * 1024;

export interface ErrorAnswer {
  readonly headers: IncomingHttpHeaders;
  /** Its first MiB. */
  readonly body: Buffer;
  /** Whether there was more than `body` holds. */
  readonly truncated: boolean;
}

/** An answer with a status of 400 or more, or no answer. */
export class SluiceError extends Error {
  constructor(
    message: string,
    /** Absent if the connection failed. */
    readonly status?: number,
    /** The step that refused, if it was the gateway and not the workload. */
    readonly step?: string,
    /** Absent if the connection failed. */
    readonly answer?: ErrorAnswer,
  ) {
    super(message);
    this.name = 'SluiceError';
    // Logging an error must not print the answer's cookies.
    Object.defineProperty(this, 'answer', { enumerable: false });
  }
}

/** No connection was made, so nothing of the request was sent. */
export class Unreachable extends SluiceError {}

export function hasStatus(error: unknown, ...statuses: (number | undefined)[]): error is SluiceError {
  return error instanceof SluiceError && statuses.includes(error.status);
}

/** Whether the same request may well succeed in a moment. */
export function isTransient(error: unknown): boolean {
  return hasStatus(error, undefined, 429, 502, 503, 504);
}

/** Whether the gateway or the API server refused the credential. An app's own 401 is not that. */
export function isUnauthenticated(error: unknown): error is SluiceError {
  return hasStatus(error, 401) && (error.step !== undefined || isFromApiServer(error));
}

/** Whether the gateway refused a call only after it had begun to serve it. The workload may have run it. */
export function isInterrupted(answer: Pick<ErrorAnswer, 'headers'> | undefined): boolean {
  return answer?.headers['sluice-interrupted'] !== undefined;
}

/** Whether the gateway refused a call that its Sluice token is not for. */
export function isOutOfScope(error: unknown): boolean {
  return (
    hasStatus(error, 403) &&
    error.step !== undefined &&
    error.message.startsWith('this Sluice token is only for')
  );
}

/** Whether it is a Kubernetes `Status` that the gateway did not make. */
export function isFromApiServer(error: unknown): error is SluiceError {
  if (!(error instanceof SluiceError) || error.step !== undefined) return false;
  return textAt(jsonIn(String(error.answer?.body)), 'kind') === 'Status';
}

/** The workload's state, if the gateway refused a passive call because it is not running. */
export function notRunningIn(error: unknown): 'suspended' | 'waking' | undefined {
  if (!(error instanceof SluiceError) || error.step === undefined) return undefined;
  const state = error.answer?.headers['sluice-state'];
  return state === 'suspended' || state === 'waking' ? state : undefined;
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
  const body = Buffer.concat(chunks).subarray(0, MAX_ERROR_BYTES);
  const text = body.toString();
  const message =
    textAt(jsonIn(text), 'message')?.slice(0, MAX_MESSAGE_LENGTH) ??
    (text.trim().slice(0, 300) || response.statusMessage);
  return new SluiceError(
    `${message} (${response.statusCode})`,
    response.statusCode,
    response.headers['sluice-error']?.toString(),
    { headers: response.headers, body, truncated: bytes > body.length || !response.complete },
  );
}
