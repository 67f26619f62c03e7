import { hasStatus } from '../../../client/errors.js';

/** draft-ietf-secsh-filexfer-02, section 7. */
export const STATUS = { ok: 0, eof: 1, noSuchFile: 2, denied: 3, failure: 4, unsupported: 8 } as const;

/** An answer other than success. One with no message is an ordinary outcome, which a client words for itself. */
export class SftpError extends Error {
  constructor(
    readonly status: number,
    message = '',
  ) {
    super(message);
  }
}

/** The agent's 404, as opposed to the gateway's for a workload that is gone. */
export function isMissing(error: unknown): boolean {
  return hasStatus(error, 404) && error.step === undefined;
}

export function statusOf(error: unknown): number {
  if (error instanceof SftpError) return error.status;
  if (isMissing(error)) return STATUS.noSuchFile;
  return hasStatus(error, 401, 403) ? STATUS.denied : STATUS.failure;
}
