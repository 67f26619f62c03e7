import { type AgentOptions, runAgent } from '../agent/agent.js';
import { createLog } from '../support/log.js';

export async function agent(argv: string[], options: AgentOptions): Promise<void> {
  const starting = runAgent(argv, options);
  // Children have groups of their own, so a signal that ended the agent alone would orphan them.
  const stop = (): Promise<never> => starting.then(({ close }) => close()).then(() => process.exit(0));
  process.on('SIGTERM', stop).on('SIGINT', stop).on('SIGHUP', stop);
  const { url, execUrl } = await starting;
  createLog().logger.info({ url, execUrl }, 'listening');
}
