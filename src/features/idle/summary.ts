import type { Config } from '../../config/config.js';
import { type Manifest, walk } from '../../contract/dot-path.js';
import { labelSelectorOf } from '../../contract/labels.js';
import type { Instance } from '../../core/call/instance.js';
import type { Schedule } from '../../core/core.js';
import type { ActivitySummary } from '../../protocol/index-document.js';
import { clock } from '../../support/clock.js';
import { asksForMarker } from '../faros/index.js';
import { hasIdle } from './activity-markers.js';
import { type IdlePolicy, idleOf, suspendAt } from './policy.js';
import { credibleMarker, idleStatusOf, wakeDeadline } from './state.js';
import type { Suspension } from './suspension.js';

export const FILES_NEVER_SUSPEND = 'idle has no effect: the files source suspends nothing';
const KCP_NEVER_SUSPENDS = "idle has no effect: on kcp the gateway cannot write tenants' objects";

/** What the index says of an instance's activity. `idle`, where it is in force, gives the times. */
export function summaryOf(
  instance: Instance,
  faros: ActivitySummary,
  config: Config,
  suspension: Suspension | undefined,
): ActivitySummary {
  const { contract } = instance;
  if (suspension && hasIdle(instance)) {
    const own = suspension.summary(instance);
    const reason = [own.reason, asksForMarker(contract) && faros.reason].filter(Boolean).join('; ');
    return { ...faros, ...own, recorded: reason === '', reason: reason || undefined };
  }
  const { idle, idleProblem } = idleOf(contract);
  const unsupported = config.files ? FILES_NEVER_SUSPEND : KCP_NEVER_SUSPENDS;
  return { ...faros, notSuspended: idleProblem ?? (idle && unsupported) };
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
