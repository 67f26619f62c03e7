import { destination, type Logger, pino, stdTimeFunctions } from 'pino';

const MAX_BUFFERED_BYTES = 16 * 1024 * 1024;

/** JSON lines on stdout. A reader that stalls loses lines; it cannot stall the gateway or fill its memory. */
export function createLog(): Logger {
  return pino(
    { base: undefined, timestamp: stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
    destination({ sync: false, maxLength: MAX_BUFFERED_BYTES }),
  );
}
