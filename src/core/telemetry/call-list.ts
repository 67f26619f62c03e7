import { clock } from '../../support/clock.js';
import type { BackgroundWork } from '../call/call.js';
import type { OpenCalls } from '../limits/open-calls.js';
import { type AccessLog, describeCall, roundMs } from './access-log.js';

const MAX_LISTED = 1000;
const NAMES_WAIT_MS = 500;

export interface CallFilter {
  readonly user?: string | undefined;
  readonly instance?: string | undefined;
}

export interface CallListParts {
  readonly openCalls: OpenCalls;
  backgroundWork(): readonly BackgroundWork[];
  readonly accessLog: AccessLog;
}

/** What `GET /calls` answers. The admin port asks for no credential, so a command's arguments are left out. */
export async function listCalls(parts: CallListParts, wanted: CallFilter): Promise<object> {
  const now = clock.now();
  const timeIsUp = clock.sleep(NAMES_WAIT_MS, { ref: false });
  let omitted = 0;
  const oldestOf = async (
    works: readonly Pick<BackgroundWork, 'record' | 'startedAt'>[],
  ): Promise<object[]> => {
    const described = works.map(async ({ record, startedAt }) => ({
      ...record.fields,
      durationMs: roundMs(now - startedAt),
      user: await Promise.race([record.user, timeIsUp]),
    }));
    const found = (await Promise.all(described)).filter(
      ({ user, instance }) => (wanted.user ?? user) === user && (wanted.instance ?? instance) === instance,
    );
    omitted += Math.max(0, found.length - MAX_LISTED);
    return found.sort((a, b) => b.durationMs - a.durationMs).slice(0, MAX_LISTED);
  };
  const open = parts.openCalls.all().map((call) => ({
    startedAt: call.startedAt,
    record: { user: parts.accessLog.userOf(call), fields: describeCall(call) },
  }));
  const [calls, commands] = await Promise.all([open, parts.backgroundWork()].map(oldestOf));
  return { calls, commands, omitted };
}
