import { spawnSync } from 'node:child_process';
import { finished } from 'node:stream/promises';
import type { RemoteCommand } from '../client/spawn.js';

interface Attachment {
  readonly stdin: boolean;
  readonly tty: boolean;
  readonly signal: AbortSignal;
}

/** Joins this process's streams to a command's until it ends, and gives its exit code. */
export async function attach(command: RemoteCommand, { stdin, tty, signal }: Attachment): Promise<number> {
  const restore = tty ? takeTerminal(command) : undefined;
  try {
    if (stdin) process.stdin.on('error', () => command.stdin.end()).pipe(command.stdin);
    const outputs = (['stdout', 'stderr'] as const).map((name) => {
      command[name].pipe(process[name], { end: false });
      return finished(command[name], { signal });
    });
    await Promise.allSettled(outputs);
    signal.throwIfAborted();
    return await command.exited;
  } finally {
    restore?.();
    if (stdin) process.stdin.destroy();
  }
}

/** Makes the terminal raw, so that every key goes to the command, Ctrl-C too. Gives what undoes that. */
function takeTerminal(command: RemoteCommand): () => void {
  const screen = [process.stdout, process.stderr].find((stream) => stream.isTTY);
  const resize = (): void => screen && command.resize(screen.columns, screen.rows);
  resize();
  screen?.on('resize', resize);
  process.stdin.setRawMode(true);
  // Node's raw mode still adds a carriage return to each line feed, which misplaces an editor's cursor.
  spawnSync('stty', ['-opost'], { stdio: ['inherit', 'ignore', 'ignore'] });
  return () => {
    screen?.off('resize', resize);
    process.stdin.setRawMode(false);
  };
}
