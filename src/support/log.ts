import { once } from 'node:events';
import { destination, type Logger, pino, stdTimeFunctions } from 'pino';
import { atMost } from './deadline.js';

const MAX_BUFFERED_BYTES = 16 * 1024 * 1024;
const FLUSH_MS = 200;

export interface Log {
  readonly logger: Logger;
  /** Call before exiting. Nothing may be logged afterwards. */
  close(): Promise<unknown>;
}

/** JSON lines on stdout. A reader that stalls loses lines; it cannot stall the program or fill its memory. */
export function createLog(): Log {
  const stream = destination({ sync: false, maxLength: MAX_BUFFERED_BYTES });
  const formatters = { level: (level: string) => ({ level }) };
  return {
    logger: pino({ base: undefined, timestamp: stdTimeFunctions.isoTime, formatters }, stream),
    async close() {
      const closed = once(stream, 'close').catch(() => {});
      stream.end();
      await atMost(FLUSH_MS, closed);
      // pino would otherwise block the exit until a stalled reader takes the rest.
      stream.flushSync = () => {};
    },
  };
}
