import { messageOf } from '../../contract/refusal.js';
import { within } from '../../support/deadline.js';
import { oneLine } from '../terminal.js';
import type { Finding } from './finding.js';
import { type CheckFlags, checkInstall } from './install.js';

const DEADLINE_MS = 90_000;

export async function check(flags: CheckFlags): Promise<void> {
  const counts = { ok: 0, warn: 0, FAIL: 0, skip: 0 };
  const printAll = async (): Promise<undefined> => {
    for await (const finding of checkInstall(flags)) {
      counts[finding.status]++;
      console.log(lineOf(finding));
    }
  };
  const unfinished = await within(
    DEADLINE_MS,
    printAll().catch(messageOf),
    () => `it has taken ${DEADLINE_MS / 1000} s`,
  );
  console.log(
    `\npassed: ${counts.ok}, failed: ${counts.FAIL}, warnings: ${counts.warn}, not tried: ${counts.skip}`,
  );
  if (unfinished !== undefined) throw new Error(`the check did not finish: ${unfinished}`);
  if (counts.FAIL > 0) process.exitCode = 1;
}

function lineOf({ status, subject, text, fix }: Finding): string {
  return `${status.padEnd(4)}  ${subject.padEnd(11)}  ${oneLine(fix ? `${text}. Fix: ${fix}` : text)}`;
}
