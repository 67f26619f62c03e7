import type { Writable } from 'node:stream';

// As shells report them.
export const NOT_FOUND = 127;
export const CANNOT_RUN = 126;
export const SIGNALLED = 128;

/** A running command whose streams a caller holds: on pipes, or on a terminal. */
export interface Command {
  /** Its exit code, once all of its output has been passed on. */
  readonly ended: Promise<number>;
  readonly stdin: Writable | undefined;
  /** Holds output back until `resume`. What is left at the exit is passed on all the same. */
  pause(): void;
  resume(): void;
  resize?(columns: number, rows: number): void;
  /** To the command and all that it started, while it runs. */
  signalAll(signal: NodeJS.Signals): void;
  /** Ends it and all that it started. The jobs of a command that has already exited are left alone. */
  stop(graceMs?: number): Promise<void>;
}
