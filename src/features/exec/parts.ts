import type { Core } from '../../core/core.js';
import { CommandLog } from './command-log.js';
import { ExecLimits } from './exec-limits.js';
import { type ExecParts, RunningCommands } from './running-commands.js';
import { execSettingsIn } from './settings.js';

const byGateway = new WeakMap<Core, ExecParts>();

/** A gateway has one set, so that every way of running a command meets the same limits. */
export function execPartsOf(core: Core): ExecParts {
  const parts = byGateway.get(core) ?? createParts(core);
  byGateway.set(core, parts);
  return parts;
}

function createParts({ config, client, identities, accessLog, plugins }: Core): ExecParts {
  const log = new CommandLog(accessLog, config.records.argv);
  const commands = new RunningCommands(client, log, (instance) => {
    for (const plugin of plugins) plugin.onBackgroundActivity?.(instance, 'exec');
  });
  const limits = new ExecLimits(config.limits, identities);
  return { client, limits, log, commands, config: { ...config, exec: execSettingsIn(config) } };
}
