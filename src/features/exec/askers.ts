import type { Owner } from '../../protocol/commands.js';
import type { AgentMessage } from '../../protocol/exec.js';
import { noSuchCommand } from './agent-answers.js';
import type { AgentPort } from './agent-port.js';
import type { CommandEnding } from './command-log.js';

const ANSWER_TIMEOUT_MS = 2000;

/** Asks after one command, or ends it. Throws a 404 if its agent does not know it. */
export type Asker = (action: 'poll' | 'cancel') => Promise<CommandEnding>;

export function boundedAskerOf(
  agent: AgentPort,
  session: Pick<AgentMessage, 'sessionID' | 'requestID' | 'callerKey'>,
): Asker {
  return (action) => agent.send({ action, ...session }, ANSWER_TIMEOUT_MS);
}

export function askerOf(agent: AgentPort, { id, owner }: { id: string; owner: Owner }): Asker {
  const poll = { action: 'read', id, from: 0, maxBytes: 0, waitSeconds: 0 } as const;
  return async (action) => {
    const request = action === 'poll' ? poll : ({ action: 'kill', id } as const);
    const { commands } = await agent.ask({ request, owner }, ANSWER_TIMEOUT_MS);
    if (!commands[0]) throw noSuchCommand(id);
    return commands[0];
  };
}
