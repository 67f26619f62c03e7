import { OLDEST } from '../../core/confinement/replicas.js';
import { decideRoute } from '../../core/decision/decide-route.js';
import type { Feature } from '../../core/feature.js';
import { boundedPlan } from './bounded.js';
import { findCommands } from './find-commands.js';
import { execPartsOf } from './parts.js';
import { agentSessionPlan } from './session-plans.js';
import { settings } from './settings.js';

export { AGENT_TIMEOUT_MS, answerOf } from './agent-answers.js';
export { boundedAction, isBounded, readExecBody } from './bounded.js';
export { byChannel } from './exec-socket.js';
export { type ExecParts, type ExecTarget, execPartsOf } from './parts.js';
export { type CommandRunner, sessionPlan } from './session-plans.js';
export { execSettingsIn } from './settings.js';

const IN_AGENT = { isForAgent: true, needsOnePod: 'exec sessions live in one Pod' };
const SESSION = { ...IN_AGENT, replica: OLDEST, direct: 'carries no interactive exec; it' };

/** Commands in a workload: bounded ones, and sessions with stdin and a terminal. */
export const exec: Feature<typeof settings> = {
  settings,
  streamTypes: ['exec'],
  start(core) {
    const parts = execPartsOf(core);
    const { follower } = parts.commands;
    return {
      verbs: {
        async exec(request, allowed, context) {
          const isSession = request.upgrade !== undefined;
          const routed = await decideRoute(request, allowed, context, isSession ? SESSION : IN_AGENT);
          const target = { ...routed, verb: allowed.verb };
          return isSession ? agentSessionPlan(target, parts) : boundedPlan(target, parts);
        },
      },
      backgroundWork: () => follower.all(),
      findWork: (ref, isBlocked) => findCommands(ref, isBlocked, core),
      close: () => follower.close(),
    };
  },
};
