import { accessSync, constants } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import type { TerminalSize } from '../../protocol/resumable.js';
import type { Command } from './command.js';
import { ProcessGroup, type SpawnOptions } from './process-group.js';
import { type SpawnPty, Terminal } from './terminal.js';

export interface Launch extends Pick<SpawnOptions, 'argv' | 'cwd' | 'env' | 'waitsForOutput'> {
  readonly stdin: boolean;
  /** Given if the command is to have a terminal. */
  readonly spawnPty: SpawnPty | undefined;
  readonly size?: TerminalSize | undefined;
}

/** Starts a command on pipes or on a terminal. Jobs that it leaves behind run on. */
export function launch(
  { stdin, spawnPty, size, ...command }: Launch,
  onOutput: SpawnOptions['onOutput'],
): Command {
  const options: SpawnOptions = {
    ...command,
    graceMs: 0,
    leavesJobs: true,
    stdin: stdin ? 'pipe' : undefined,
    onOutput,
    onCannotStart: (message) =>
      spawnPty
        ? onOutput('stdout', Buffer.from(`${message}\r\n`))
        : onOutput('stderr', Buffer.from(`${message}\n`)),
  };
  // On a terminal, a program that is not there would look like one that exits with 1.
  return spawnPty && canRun(options) ? new Terminal(spawnPty, options, size) : new ProcessGroup(options);
}

/** As execvp(3) looks for a program. */
function canRun({ argv: [program = ''], cwd, env }: SpawnOptions): boolean {
  const directories = program.includes('/') ? [''] : (env.PATH ?? '/usr/bin:/bin').split(delimiter);
  return directories.some((directory) => {
    try {
      accessSync(resolve(cwd, directory, program), constants.X_OK);
      return true;
    } catch {
      return false;
    }
  });
}
