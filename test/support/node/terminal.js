import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { findProgram, run, scratch } from '../processes.js';

/** Runs a command on a terminal of 200 by 50, in a tmux server of its own that ends with the current test. */
export async function openTerminal(command, env) {
  const server = ['-u', '-f', '/dev/null', '-S', join(scratch(), 'socket')];
  async function tmux(...args) {
    const { code, stdout, stderr } = await run(findProgram('tmux'), [...server, ...args], {
      env: { LANG: 'C.UTF-8', ...env },
    });
    if (code !== 0) throw new Error(stderr);
    return stdout;
  }
  // A command that has failed leaves its last words on the screen.
  const options = ['set', '-g', 'remain-on-exit', 'on', ';', 'set', '-g', 'status', 'off', ';'];
  await tmux(...options, 'new-session', '-d', '-x', '200', '-y', '50', ...command);
  onTestFinished(() => tmux('kill-server'));
  return { screen: () => tmux('capture-pane', '-p'), type: (...keys) => tmux('send-keys', ...keys) };
}
