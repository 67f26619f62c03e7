import { realpathSync } from 'node:fs';
import { delimiter, isAbsolute, join } from 'node:path';
import type { Manifest } from '../contract/dot-path.js';
import { EXEC_V1 } from '../kube/exec.js';
import { type OriginalContext, pluginVariables } from '../kube/original-context.js';

/** A kubeconfig's `user` that runs `sluice credential`. */
export function pluginUser(original: OriginalContext): Manifest {
  const program = realpathSync(process.argv[1] ?? '');
  // A bare name outlasts an upgrade of Node or of Sluice, which moves the files.
  const [command, ...args] = isOnPath(program) ? ['sluice'] : [process.execPath, program];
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

function isOnPath(program: string): boolean {
  // npx and npm's scripts add folders that kubectl will not have.
  const folders = (process.env.PATH ?? '').split(delimiter).filter((path) => !path.includes('node_modules'));
  return folders.filter(isAbsolute).some((folder) => {
    try {
      return realpathSync(join(folder, 'sluice')) === program;
    } catch {
      return false;
    }
  });
}
