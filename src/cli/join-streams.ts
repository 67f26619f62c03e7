import { spawnSync } from 'node:child_process';
import { finished } from 'node:stream/promises';
import type { WriteStream } from 'node:tty';
import { NOTICE_MS, type RemoteCommand } from '../client/spawn.js';
import { setRawMode } from './terminal.js';

const CTRL_C = 3;

/** Joins this process's streams to a command's until it ends, and gives its exit code. */
export async function joinStreams(
  command: RemoteCommand,
  { stdin, endsStdin = true, tty }: { stdin: boolean; endsStdin?: boolean; tty: boolean },
  signal: AbortSignal,
): Promise<number> {
  const restore = tty ? takeTerminal(command) : undefined;
  try {
    if (stdin)
      process.stdin
        .on('error', () => endsStdin && command.stdin.end())
        .pipe(command.stdin, { end: endsStdin });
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
  const screen = findScreen();
  const resize = (): void => screen && command.resize(screen.columns, screen.rows);
  resize();
  screen?.on('resize', resize);
  // While the command cannot be reached, nothing else would get the user out.
  const onKeys = (keys: Buffer): unknown =>
    command.cutMs >= NOTICE_MS && keys.includes(CTRL_C) && process.emit('SIGINT', 'SIGINT');
  process.stdin.prependListener('data', onKeys);
  setRawMode(true);
  // Node's raw mode still adds a carriage return to each line feed, which misplaces an editor's cursor.
  spawnSync('stty', ['-opost'], { stdio: ['inherit', 'ignore', 'ignore'] });
  return () => {
    screen?.off('resize', resize);
    process.stdin.off('data', onKeys);
    setRawMode(false);
  };
}

export function findScreen(): WriteStream | undefined {
  return [process.stdout, process.stderr].find((stream) => stream.isTTY);
}
