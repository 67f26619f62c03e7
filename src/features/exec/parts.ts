import type { Core } from '../../core/core.js';
import { CommandFollower } from './command-follower.js';
import { CommandLog } from './command-log.js';
import { ExecLimits } from './exec-limits.js';
import { type ExecTarget, RunningCommands } from './running-commands.js';
import { execSettingsIn, type settings } from './settings.js';

export type { ExecTarget };

/** What the plans of all exec verbs share. */
export interface ExecParts
  extends Pick<Core<typeof settings>, 'client' | 'config' | 'identities' | 'planner' | 'source'> {
  readonly limits: ExecLimits;
  readonly log: CommandLog;
  readonly commands: RunningCommands;
}

const byGateway = new WeakMap<Core, ExecParts>();

/** A gateway has one set, so that every way of running a command meets the same limits. */
export function execPartsOf(core: Core): ExecParts {
  const parts = byGateway.get(core) ?? createParts(core);
  byGateway.set(core, parts);
  return parts;
}

function createParts({ config, client, identities, planner, source, accessLog, plugins }: Core): ExecParts {
  const log = new CommandLog(accessLog, config.records.argv);
  const follower = new CommandFollower((instance) => {
    for (const plugin of plugins) plugin.onBackgroundActivity?.(instance, 'exec');
  });
  const commands = new RunningCommands(client, log, follower);
  const limits = new ExecLimits(config.limits, identities);
  const withExec = { ...config, exec: execSettingsIn(config) };
  return { client, identities, planner, source, limits, log, commands, config: withExec };
}
