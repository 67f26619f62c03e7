import type { Config } from '../../config/config.js';
import { type Manifest, walk } from '../../contract/dot-path.js';
import { labelSelectorOf } from '../../contract/labels.js';
import type { Schedule } from '../../core/core.js';
import type { ActivitySummary } from '../../protocol/index-document.js';
import { clock } from '../../support/clock.js';
import { asksForMarker } from '../faros/index.js';
import type { ActivityMarkers, IdleInstance } from './activity-markers.js';
import { dueAt, KEEPS_BEING_UNDONE, UNDONE_TOO_OFTEN } from './candidate.js';
import type { Candidates } from './candidates.js';
import { type IdlePolicy, suspendAt } from './policy.js';
import { credibleMarker, idleStatusOf, wakeDeadline } from './state.js';

/** What the index says of an instance's activity, where `idle` is in force. It adds to what Faros' marker says. */
export function summaryOf(
  { ref, uid, idle, contract }: IdleInstance,
  faros: ActivitySummary,
  markers: ActivityMarkers,
  candidates: Candidates,
): ActivitySummary {
  const now = clock.wallTime();
  const state = markers.peek(uid);
  const found = candidates.find(ref);
  const candidate = typeof found === 'object' && found.uid === uid ? found : undefined;
  const markedAt = Math.max(state?.markedAt ?? 0, credibleMarker(candidate?.idle ?? idle, now) ?? 0);
  const isRunning = idle.suspension !== 'suspended';
  const obstacle = isRunning
    ? (idle.exemption ?? (typeof found === 'string' ? found : undefined))
    : undefined;
  const due = Math.max(
    (candidate && dueAt(candidate, now)) ?? 0,
    suspendAt(idle.policy, markedAt || candidate?.since || now),
  );
  const isUndone = (candidate?.undone ?? 0) >= UNDONE_TOO_OFTEN;
  const trouble = candidate?.failure ?? (isUndone ? KEEPS_BEING_UNDONE : undefined);
  const failure = state?.failure && `the marker cannot be written: ${state.failure.message}`;
  const reason = [failure, asksForMarker(contract) && faros.reason].filter(Boolean).join('; ');
  return {
    ...faros,
    recorded: reason === '',
    reason: reason || undefined,
    lastActivity: timeOf(Math.max(state?.lastActivity ?? 0, markedAt)),
    lastCall: state?.lastActivity ? { type: state.lastType, verb: state.lastVerb } : undefined,
    suspendAt: isRunning && !obstacle ? timeOf(due) : undefined,
    notSuspended: obstacle ?? (isRunning ? trouble : undefined),
  };
}

function timeOf(ms: number): string | undefined {
  return ms > 0 ? new Date(ms).toISOString() : undefined;
}

/** What an object's annotations say. `canWrite` is whether the source can suspend at all. */
export function scheduleOf(
  policy: IdlePolicy,
  object: Manifest,
  isReady: boolean,
  canWrite: boolean,
): Schedule {
  const now = clock.wallTime();
  const status = idleStatusOf(object, policy);
  const lastActivity = credibleMarker(status, now);
  if (!canWrite) return { state: 'running', lastActivity, suspendAt: 'never' };
  if (status.suspension === 'suspended') return { state: 'suspended', lastActivity, suspendAt: 'never' };
  const due = lastActivity === undefined ? 'unknown' : suspendAt(policy, lastActivity);
  const isUp = isReady || Number(walk(object, 'status.readyReplicas')) > 0;
  const state = isUp || wakeDeadline(status, now) === undefined ? 'running' : 'waking';
  return { state, lastActivity, suspendAt: status.exemption ? 'never' : due };
}

export function idleInWords(
  { afterMs, wakeMs, fields, selector }: IdlePolicy,
  { files, kubernetes }: Config,
): string {
  const after = `idle after ${afterMs / 1000} s`;
  if (files || kubernetes?.kcp) return `${after}: ${files ? 'the files source' : 'kcp'} suspends nothing`;
  if (fields.length === 0) return `${after}: activity is only recorded`;
  const patch = fields.map(({ path, value }) => `${path.join('.')}=${JSON.stringify(value)}`).join(', ');
  const labels = labelSelectorOf(selector);
  return `${after}: sets ${patch}${labels && ` if it has the label ${labels}`}; a call waits up to ${wakeMs / 1000} s for a wake`;
}
