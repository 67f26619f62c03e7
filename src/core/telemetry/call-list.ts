import { clock } from '../../support/clock.js';
import { atMost } from '../../support/deadline.js';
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

interface Listed {
  user?: string | undefined;
  readonly instance: string | undefined;
  readonly durationMs: number;
}

export interface CallList {
  readonly calls: Listed[];
  readonly commands: Listed[];
  /** How many more there are. */
  readonly omitted: number;
}

/** What `GET /calls` answers. The admin port asks for no credential, so a command's arguments are left out. */
export async function listCalls(
  { openCalls, backgroundWork, accessLog }: CallListParts,
  { user, instance }: CallFilter,
): Promise<CallList> {
  const now = clock.now();
  const names: Promise<void>[] = [];
  const listed = (
    name: Promise<string | undefined>,
    startedAt: number,
    fields: Omit<Listed, 'durationMs'>,
  ): Listed => {
    const item: Listed = { user: undefined, ...fields, durationMs: roundMs(now - startedAt) };
    names.push(
      name.then((found) => {
        item.user = found;
      }),
    );
    return item;
  };
  const open = openCalls
    .all()
    .map((call) => listed(accessLog.userOf(call), call.startedAt, describeCall(call)));
  const running = backgroundWork().map(({ record, startedAt }) =>
    listed(record.user, startedAt, record.fields),
  );
  await atMost(NAMES_WAIT_MS, Promise.all(names));

  let omitted = 0;
  const oldestOf = (items: Listed[]): Listed[] => {
    const wanted = items.filter(
      (item) => (user ?? item.user) === item.user && (instance ?? item.instance) === item.instance,
    );
    omitted += Math.max(0, wanted.length - MAX_LISTED);
    return wanted.sort((a, b) => b.durationMs - a.durationMs).slice(0, MAX_LISTED);
  };
  return { calls: oldestOf(open), commands: oldestOf(running), omitted };
}
