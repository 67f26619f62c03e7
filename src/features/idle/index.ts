import type { NoSettings } from '../../config/config.js';
import { section } from '../../config/fields.js';
import type { Core, Plugin } from '../../core/core.js';
import type { Feature } from '../../core/feature.js';
import { hasIdle } from './activity-markers.js';
import { KeepAwake, keepsAwake } from './keep-awake.js';
import { asNeedsWake, checkRunning, wasWokenLately } from './needs-wake.js';
import { idleOf, idleShape, writeIntervalMs } from './policy.js';
import { idleRights } from './rights.js';
import { idleStatusOf, wokenAtOf } from './state.js';
import { FILES_NEVER_SUSPEND, idleInWords, scheduleOf, summaryOf } from './summary.js';
import { Suspension } from './suspension.js';
import { findState } from './wake-probe.js';
import { WakeStep } from './wake-step.js';

export { WakeAll } from './wake-all.js';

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
    const suspension =
      source.writer && source.informers && new Suspension(core, source.writer, source.informers);
    return {
      ...(suspension && suspending(core, suspension)),
      stateOf: findState,
      describe(index, instance) {
        index.activity = summaryOf(instance, index.activity, config, suspension);
      },
      scheduleOf(contract, object, isReady) {
        const policy = idleOf(contract).idle;
        return policy && scheduleOf(policy, object, isReady, config.canWrite);
      },
    };
  },
};

/** The hooks for a source whose objects can be written. */
function suspending({ planner, openCalls }: Core, suspension: Suspension): Plugin {
  const { markers } = suspension;
  const keepAwake = new KeepAwake(markers, openCalls);
  const wakeStep = new WakeStep(suspension, planner, openCalls, keepAwake);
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
    mayServe: (call, plan) => !keepsAwake(call, plan) || markers.holds(plan.instance),
    decide: (call, next) => wakeStep.plan(call, next),
    onServe: (call, plan) => keepAwake.begin(call, plan),
    onInput: (call, chunk) => keepAwake.noteInput(call, chunk),
    onOutput: (call) => keepAwake.noteOutput(call),
    onEnd: (call) => keepAwake.touchIfBusy(call),
    onBackgroundActivity(instance, type) {
      if (hasIdle(instance)) markers.touch(instance, type);
    },
    flush: () => markers.settled(),
    close() {
      keepAwake.close();
      suspension.close();
    },
  };
}
