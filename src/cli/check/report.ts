import { oneLine } from '../terminal.js';

type Subject =
  | 'config'
  | 'files'
  | 'certificate'
  | 'api-server'
  | 'crd'
  | 'template'
  | 'right'
  | 'aggregation'
  | 'pod'
  | 'public-url';

/** How many lines of each status have been printed. What could not be tried is `skip`, and never a pass. */
export const counts = { ok: 0, warn: 0, FAIL: 0, skip: 0 };

export type Status = keyof typeof counts;

interface Report {
  ok(text: string): Status;
  warn(text: string, fix?: string): Status;
  fail(text: string, fix: string): Status;
  skip(text: string, fix?: string): Status;
}

/** Each call prints one line of `sluice check`. */
export function reportOn(subject: Subject): Report {
  const print = (status: Status) => (text: string, fix?: string) => {
    counts[status]++;
    console.log(
      `${status.padEnd(4)}  ${subject.padEnd(11)}  ${oneLine(fix ? `${text}. Fix: ${fix}` : text)}`,
    );
    return status;
  };
  return { ok: print('ok'), warn: print('warn'), fail: print('FAIL'), skip: print('skip') };
}
