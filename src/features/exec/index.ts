import { OLDEST } from '../../core/confinement/replicas.js';
import { decideRoute } from '../../core/decision/decide-route.js';
import type { Feature } from '../../core/feature.js';
import { boundedPlan } from './bounded.js';
import { CommandLog } from './command-log.js';
import { ExecLimits } from './exec-limits.js';
import { sessionPlan } from './exec-session.js';
import { RunningCommands } from './running-commands.js';
import { settings } from './settings.js';

export { isBounded } from './bounded.js';
export { execSettingsIn } from './settings.js';

const IN_AGENT = { isForAgent: true, needsOnePod: 'exec sessions live in one Pod' };
const SESSION = { ...IN_AGENT, replica: OLDEST, direct: 'carries no interactive exec; it' };

/** Commands in a workload: bounded ones, and sessions with stdin and a terminal. */
export const exec: Feature<typeof settings> = {
  settings,
  streamTypes: ['exec'],
  start({ config, client, identities, accessLog, plugins }) {
    const limits = new ExecLimits(config.limits, identities);
    const log = new CommandLog(accessLog, config.records.argv);
    const commands = new RunningCommands(client, log, (instance) => {
      for (const plugin of plugins) plugin.onBackgroundActivity?.(instance, 'exec');
    });
    const parts = { client, limits, log, commands, config };
    return {
      verbs: {
        async exec(request, allowed, context) {
          const isSession = request.upgrade !== undefined;
          const routed = await decideRoute(request, allowed, context, isSession ? SESSION : IN_AGENT);
          const target = { ...routed, verb: allowed.verb };
          return isSession ? sessionPlan(target, parts) : boundedPlan(target, parts);
        },
      },
      backgroundWork: () => commands.all(),
      close: () => commands.close(),
    };
  },
};
