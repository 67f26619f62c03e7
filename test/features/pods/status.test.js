import { expect, test } from 'vitest';
import { defaultPod } from '../../../dist/features/pods/choose.js';
import { podOf } from '../../../dist/features/pods/pod.js';
import { indexedPods, statusOf } from '../../../dist/features/pods/status.js';

const READY = { conditions: [{ type: 'Ready', status: 'True' }] };
const DELETED = { deletionTimestamp: '2026-01-01T00:00:00Z' };
const running = { running: {} };
const waiting = (reason) => ({ waiting: { reason } });
const ended = (exitCode) => ({ terminated: { exitCode, reason: exitCode ? 'Error' : 'Completed' } });

function pod({ states = [], inits = [], phase = 'Running', metadata, spec, status } = {}) {
  const named = (list, prefix) => list.map((state, index) => ({ name: `${prefix}${index}`, state }));
  return podOf({
    metadata,
    spec: { containers: named(states, 'c'), initContainers: named(inits, 'i'), ...spec },
    status: {
      phase,
      containerStatuses: named(states, 'c'),
      initContainerStatuses: named(inits, 'i'),
      ...status,
    },
  });
}

test.each([
  ['Pending', { phase: 'Pending' }],
  ['Init:1/2', { phase: 'Pending', inits: [ended(0), running], states: [waiting('PodInitializing')] }],
  ['Init:CrashLoopBackOff', { phase: 'Pending', inits: [waiting('CrashLoopBackOff')] }],
  ['ImagePullBackOff', { phase: 'Pending', states: [running, waiting('ImagePullBackOff')] }],
  ['Running', { inits: [ended(0)], states: [running] }],
  ['NotReady', { states: [running, ended(0)] }],
  ['Error', { states: [running, ended(1)] }],
  ['Completed', { phase: 'Succeeded', states: [ended(0)] }],
  ['Evicted', { phase: 'Failed', status: { reason: 'Evicted' } }],
  ['Terminating', { states: [running], metadata: DELETED }],
])('a Pod is shown as %s', (expected, given) => {
  expect(statusOf(pod(given))).toBe(expected);
});

test.each([
  ['the oldest that is ready', [{}, { status: READY }, { status: READY }], 1],
  ['the newest, if none is ready', [{}, {}], 1],
  ['not one that is being deleted', [{ status: READY, metadata: DELETED }, {}], 1],
  ['that one, if there is no other', [{ metadata: DELETED }], 0],
])('the default Pod is %s', (_what, given, index) => {
  const pods = given.map(pod);
  expect(pods.indexOf(defaultPod(pods))).toBe(index);
});

test.each([
  ['Always', 0, undefined],
  ['OnFailure', 1, undefined],
  ['OnFailure', 0, true],
  ['Never', 1, true],
])(
  'with the policy %s, whether a container that exits with %i has finished is %s',
  (restartPolicy, code, finished) => {
    const [{ containers }] = indexedPods([pod({ states: [ended(code), running], spec: { restartPolicy } })]);
    expect(containers[0].finished).toBe(finished);
  },
);
