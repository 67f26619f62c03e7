import { readFileSync } from 'node:fs';
import { close as closeDebugger } from 'node:inspector';
import type { AgentOptions } from '../agent/agent.js';
import { tuneHeap } from '../support/heap.js';

/** What an image names as its STOPSIGNAL, and what asks a server to reload. */
const SIGNALS = ['SIGTERM', 'SIGINT', 'SIGQUIT', 'SIGHUP', 'SIGUSR1', 'SIGUSR2', 'SIGWINCH'] as const;

export async function agent(argv: string[], options: AgentOptions): Promise<void> {
  tuneHeap();
  // Other commands end when their reader leaves. The workload must not.
  process.stdout.removeAllListeners('error');
  const starting = import('../agent/agent.js').then(({ runAgent }) => {
    // NODE_OPTIONS, or a SIGUSR1 while Node started, may have opened it. Its port is the app's to take.
    closeDebugger();
    if (process.env.SLUICE_AGENT_ENV === 'parent') takeParentsVariables();
    return runAgent(argv, options);
  });
  // Before the slow import has ended. A listener is also what keeps SIGUSR1 from opening the debugger.
  for (const signal of SIGNALS) {
    process.on(signal, async () => (await starting.catch(() => undefined))?.signal(signal));
  }
  process.exit(await (await starting).closed);
}

/**
 * In an app's image, Node is started with no variables, since NODE_OPTIONS or LD_PRELOAD there are meant for
 * the app. tini still has them, and Node has now read all that it acts on.
 */
function takeParentsVariables(): void {
  delete process.env.SLUICE_AGENT_ENV;
  for (const entry of readFileSync(`/proc/${process.ppid}/environ`, 'utf8').split('\0')) {
    const at = entry.indexOf('=');
    if (at > 0) process.env[entry.slice(0, at)] = entry.slice(at + 1);
  }
}
