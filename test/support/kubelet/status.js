// A Pod's status, from the state of its containers.
import { NODE_IP } from './sandbox.js';

const hasRun = ({ status }) => Boolean(status.containerID);
const isInitialized = (init) => (init.isSidecar ? hasRun(init) : init.hasSucceeded);

/** A Pod has no final phase until its sidecars have stopped too. */
function phaseOf({ apps, hasEnded }) {
  if (hasEnded) return apps.every(({ hasSucceeded }) => hasSucceeded) ? 'Succeeded' : 'Failed';
  return apps.every(hasRun) ? 'Running' : 'Pending';
}

/** A null removes what an earlier report said. */
const condition = (type, isTrue, reason = null, message = null) => ({
  type,
  status: isTrue ? 'True' : 'False',
  reason,
  message,
});

function conditionOn(type, lacking, reason, adjective) {
  if (lacking.length === 0) return condition(type, true);
  const names = lacking.map(({ spec }) => spec.name).join(' ');
  return condition(type, false, reason, `containers with ${adjective} status: [${names}]`);
}

function conditionsOf({ inits, apps, sandbox }, phase) {
  const incomplete = inits.filter((init) => !isInitialized(init));
  const unready = [...inits.filter(({ isSidecar }) => isSidecar), ...apps].filter(
    ({ status }) => !status.ready,
  );
  const endReason = { Succeeded: 'PodCompleted', Failed: 'PodFailed' }[phase];
  const readiness = (type) =>
    endReason
      ? condition(type, false, endReason)
      : conditionOn(type, unready, 'ContainersNotReady', 'unready');
  return [
    condition('PodReadyToStartContainers', sandbox?.isUp),
    phase === 'Succeeded'
      ? condition('Initialized', true, endReason)
      : conditionOn('Initialized', incomplete, 'ContainersNotInitialized', 'incomplete'),
    readiness('Ready'),
    readiness('ContainersReady'),
    condition('PodScheduled', true),
  ];
}

/** A strategic merge patch of a RunningPod's status. `before` is the last one. */
export function statusOf(running, before) {
  const now = new Date().toISOString();
  const phase = phaseOf(running);
  const withTime = (current) => {
    const same = before?.conditions.find(
      ({ type, status }) => type === current.type && status === current.status,
    );
    return { ...current, lastTransitionTime: same?.lastTransitionTime ?? now };
  };
  const ip = running.sandbox?.ip;
  return {
    phase,
    observedGeneration: running.pod.metadata.generation,
    startTime: before?.startTime ?? now,
    hostIP: NODE_IP,
    hostIPs: [{ ip: NODE_IP }],
    ...(ip && { podIP: ip, podIPs: [{ ip }] }),
    conditions: conditionsOf(running, phase).map(withTime),
    initContainerStatuses: running.inits.map(({ status }) => status),
    // A kubelet sorts these by name, so they are not in the order of the spec.
    containerStatuses: running.apps.map(({ status }) => status).sort((a, b) => (a.name < b.name ? -1 : 1)),
  };
}
