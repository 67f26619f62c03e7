import { expect, test } from 'vitest';
import { idlePolicyOf } from '../../../dist/features/idle/policy.js';
import { scheduleOf } from '../../../dist/features/idle/summary.js';
import { summariesOf, withSchedule } from '../../../dist/features/pod-view/pod-summary.js';
import { listItem } from '../../../dist/features/pod-view/pods.js';

const policy = idlePolicyOf({ afterSeconds: 3600, suspend: { spec: { replicas: 0 } }, wakeSeconds: 120 });
const ago = (minutes) => new Date(Date.now() - minutes * 60_000).toISOString();
const AVAILABLE = { conditions: [{ type: 'Available', status: 'True' }] };
const USED = { 'last-activity': ago(10.3) };
const SUSPENDED = { ...USED, suspended: '{"replaced":{"spec":{"replicas":3}}}' };

/** READY, STATE, LAST-ACTIVITY and SUSPENDS-IN. */
function rowOf({ notes = USED, replicas = 3, status = AVAILABLE, suspends = true }) {
  const annotations = Object.fromEntries(
    Object.entries(notes).map(([key, text]) => [`sluice.dev/${key}`, text]),
  );
  const object = { metadata: { name: 'shop', annotations }, spec: { replicas }, status };
  const [summary] = summariesOf({ contract: {} }, object);
  const pod = withSchedule(summary, scheduleOf(policy, object, summary.ready === 'True', suspends));
  const { cells } = listItem(pod, { includeObject: 'None', showsIdle: true });
  return [...cells.slice(1, 3), ...cells.slice(5)].join(', ');
}

test.each([
  ['a running object', {}, 'True, Ready, 10m ago, 54m'],
  ['one with no marker', { notes: {} }, 'True, Ready, <unknown>, <unknown>'],
  ['one that is overdue', { notes: { 'last-activity': ago(130) } }, 'True, Ready, 2h ago, 0s'],
  ['one that is kept awake', { notes: { ...USED, 'keep-awake': 'true' } }, 'True, Ready, 10m ago, <none>'],
  ['one on a source that suspends nothing', { suspends: false }, 'True, Ready, 10m ago, <none>'],
  ['a suspended one', { notes: SUSPENDED, replicas: 0 }, 'False, Suspended, 10m ago, <none>'],
  ['one that its owner scaled up again', { notes: SUSPENDED }, 'True, Ready, 10m ago, 54m'],
  ['one that its owner scaled to zero', { replicas: 0 }, 'False, NotReady, 10m ago, <none>'],
  [
    'one that is Available with no replica up',
    { status: { ...AVAILABLE, replicas: 3, unavailableReplicas: 3 } },
    'False, NotReady, 10m ago, 54m',
  ],
  [
    'one with some replicas up',
    { status: { ...AVAILABLE, replicas: 3, unavailableReplicas: 1 } },
    'True, Ready, 10m ago, 54m',
  ],
  ['a waking one', { notes: { ...USED, woken: ago(0) }, status: {} }, 'False, Waking, 10m ago, 54m'],
  ['a woken one that is ready', { notes: { ...USED, woken: ago(0) } }, 'True, Ready, 10m ago, 54m'],
  [
    'a woken one with a ready replica',
    { notes: { ...USED, woken: ago(0) }, status: { readyReplicas: 1 } },
    'Unknown, Unknown, 10m ago, 54m',
  ],
  [
    'one whose wake ran out',
    { notes: { ...USED, woken: ago(3) }, status: {} },
    'Unknown, Unknown, 10m ago, 54m',
  ],
])('the row of %s', (_name, object, row) => expect(rowOf(object)).toBe(row));
