import { type Logger, pino, stdTimeFunctions } from 'pino';
import { atMost } from './deadline.js';
import { LogDestination } from './log-destination.js';

const FLUSH_MS = 200;

export interface Log {
  readonly logger: Logger;
  droppedLines(): number;
  /** Call before exiting. */
  close(): Promise<unknown>;
}

/** JSON lines on stdout. A reader that stalls, or a full disk, loses lines. Neither can stop the program. */
export function createLog(): Log {
  const destination = new LogDestination();
  const formatters = { level: (level: string) => ({ level }) };
  return {
    logger: pino({ base: undefined, timestamp: stdTimeFunctions.isoTime, formatters }, destination),
    droppedLines: () => destination.droppedLines,
    close: () => atMost(FLUSH_MS, destination.idle),
  };
}
