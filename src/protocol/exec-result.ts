export const EXEC_STATES = ['queued', 'running', 'succeeded', 'failed', 'canceled', 'timed_out'] as const;

export type ExecState = (typeof EXEC_STATES)[number];

/** The answer to every exec action. */
export interface ExecResult {
  sessionID: string;
  requestID: string;
  state: ExecState;
  exitCode?: number;
  stdout?: string;
  stderr?: string;
  truncated?: boolean;
  /** Some bytes of the output were not UTF-8, and became U+FFFD. */
  invalidUtf8?: boolean;
  /** What else the caller should know, such as that a command which timed out may still be running. */
  message?: string;
}

export function isFinished(state: ExecState): boolean {
  return state !== 'queued' && state !== 'running';
}
