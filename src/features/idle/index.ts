import type { NoSettings } from '../../config/config.js';
import { section } from '../../config/fields.js';
import type { Core, Plugin } from '../../core/core.js';
import type { Feature } from '../../core/feature.js';
import type { Informers } from '../../kube/informers.js';
import type { ObjectWriter } from '../../sources/kubernetes/writer.js';
import { ActivityMarkers, hasIdle } from './activity-markers.js';
import { Candidates } from './candidates.js';
import { KeepAwake, keepsAwake } from './keep-awake.js';
import { asNeedsWake, checkRunning, wasWokenLately } from './needs-wake.js';
import { idleOf, idleShape, writeIntervalMs } from './policy.js';
import { idleRights } from './rights.js';
import { idleStatusOf, wokenAtOf } from './state.js';
import { idleInWords, scheduleOf, summaryOf } from './summary.js';
import { Suspender } from './suspender.js';
import { Transitions } from './transitions.js';
import { UnattendedUse } from './unattended-use.js';
import { UnboundNamespaces } from './unbound.js';
import { findState, wakeProbe } from './wake-probe.js';
import { WakeStep } from './wake-step.js';
import { Waker } from './waker.js';

export { WakeAll } from './wake-all.js';

const FILES_NEVER_SUSPEND = 'idle has no effect: the files source suspends nothing';
const KCP_NEVER_SUSPENDS = "idle has no effect: on kcp the gateway cannot write tenants' objects";

const kindSettings = {
  // Helm can set a key within a list to null, but cannot remove it.
  idle: section(idleShape).nullish().describe('Suspends an object that is not used, and wakes it on a call.'),
};

/** Suspends workloads that are not used, and wakes them on a call. */
export const idle: Feature<NoSettings, typeof kindSettings> = {
  kindSettings,
  *kindConflicts({ idle, members }, { kubernetes }) {
    if (idle && kubernetes?.kcp) yield "idle: on kcp the gateway cannot write tenants' objects; remove it";
    if (idle && members) yield 'idle: would suspend the object for all its members; remove it, or members';
  },
  *warnings({ files, catalog }) {
    for (const { resource, contract } of catalog.kinds.values())
      if (files && idleOf(contract).idle) yield `${resource}: ${FILES_NEVER_SUSPEND}`;
  },
  rights: idleRights,
  explain(contract, config) {
    const { idle, idleProblem } = idleOf(contract);
    return { text: idle && idleInWords(idle, config), problem: idleProblem };
  },

  start(core) {
    const { config, source } = core;
    const suspension = source.writer && source.informers && suspending(core, source.writer, source.informers);
    return {
      ...suspension,
      inspectWorkload: async (allowed, context) => ({ state: await findState(allowed, context) }),
      describe(index, instance) {
        if (hasIdle(instance)) return suspension?.describe?.(index, instance);
        const { idle, idleProblem } = idleOf(instance.contract);
        const unsupported = config.files ? FILES_NEVER_SUSPEND : KCP_NEVER_SUSPENDS;
        index.activity = { ...index.activity, notSuspended: idleProblem ?? (idle && unsupported) };
      },
      scheduleOf(contract, object, isReady) {
        const policy = idleOf(contract).idle;
        return policy && scheduleOf(policy, object, isReady, config.canWrite);
      },
    };
  },
};

/** For a source whose objects can be written: recording activity, suspending and waking. */
function suspending(core: Core, writer: ObjectWriter, informers: Informers): Plugin {
  const { config, source, planner, log } = core;
  const transitions = new Transitions(writer, log, core.metrics);
  const markers: ActivityMarkers = new ActivityMarkers(writer, core.activityWrites, (instance) => {
    // The waker logs a failure, and no caller is waiting to hear of it.
    waker.wake(instance, `an open call of "${instance.verb}"`).catch(() => {});
  });
  const candidates = new Candidates(config, informers, source.store, log, (ref) => planner.forget(ref));
  const waker = new Waker(planner, (needed) => wakeProbe(needed, core), writer, markers, transitions);
  const suspender = new Suspender(
    candidates,
    writer,
    markers,
    transitions,
    new UnboundNamespaces(config, log),
    new UnattendedUse(core, markers),
  );
  const keepAwake = new KeepAwake(markers, core.openCalls);
  const wakeStep = new WakeStep(core, markers, waker, keepAwake);
  return {
    inspect(instance, object) {
      const policy = idleOf(instance.contract).idle;
      if (!policy) return;
      instance.idle = idleStatusOf(object, policy);
      instance.isStarting = wasWokenLately(instance);
      instance.activityIntervalMs = writeIntervalMs(policy.afterMs) / 2;
    },
    incarnationOf: wokenAtOf,
    explainUnresolved: asNeedsWake,
    checkEndpoints: checkRunning,
    mayServe: (call, plan) => !keepsAwake(call, plan) || markers.isFresh(plan.instance),
    decide: (call, next) => wakeStep.plan(call, next),
    onServe: (call, plan) => keepAwake.begin(call, plan),
    onInput: (call, chunk) => keepAwake.noteInput(call, chunk),
    onOutput: (call) => keepAwake.noteOutput(call),
    onEnd: (call) => keepAwake.touchIfBusy(call),
    onBackgroundActivity(instance, type) {
      if (hasIdle(instance)) markers.touch(instance, type);
    },
    describe(index, instance) {
      if (hasIdle(instance)) index.activity = summaryOf(instance, index.activity, markers, candidates);
    },
    flush: () => markers.settled(),
    close() {
      for (const part of [keepAwake, suspender, candidates, waker]) part.close();
    },
  };
}
