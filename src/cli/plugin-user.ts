import type { Manifest } from '../contract/dot-path.js';
import { EXEC_V1 } from '../kube/exec.js';
import { type OriginalContext, pluginVariables } from '../kube/original-context.js';
import { ownCommand } from './own-command.js';

/** A kubeconfig's `user` that runs `sluice credential`. */
export function pluginUser(original: OriginalContext): Manifest {
  const [command, ...args] = ownCommand();
  return {
    exec: {
      apiVersion: EXEC_V1,
      command,
      args: [...args, 'credential'],
      env: pluginVariables(original),
      interactiveMode: 'IfAvailable',
      provideClusterInfo: true,
      installHint: 'Install the sluice command, and run `sluice kubeconfig` again.',
    },
  };
}
