import { Refusal } from '../../contract/refusal.js';
import type { Plan } from '../../core/call/plan.js';
import { replicaHeaders } from '../../core/relay/notices.js';
import type { HttpClient } from '../../http/client.js';
import type { ExecEnding } from '../../protocol/channels.js';
import { openAgentSocket } from './agent-socket.js';
import type { CommandEnding, CommandLog } from './command-log.js';
import type { ExecLimits } from './exec-limits.js';
import { ExecSession, type SessionBounds } from './exec-session.js';
import { checkExecHandshake } from './exec-socket.js';
import type { ExecTarget } from './running-commands.js';

/** A command with stdin, and a terminal if it asks for one, over a WebSocket. */
export function sessionPlan(
  { instance, verb, route }: ExecTarget,
  { client, limits, log }: { client: HttpClient; limits: ExecLimits; log: CommandLog },
  bounds: SessionBounds,
): Plan {
  return {
    type: 'exec',
    instance,
    verb,
    route,
    hasNoDeadline: true,
    serve: (call, caller) =>
      limits.asSession(caller, instance.ref, async () => {
        const command = checkExecHandshake(call.head, call.objectAddress.query);
        call.noteActivity();
        const session = new ExecSession(call, command, replicaHeaders(route), bounds);
        const start = { session: call.id, interactive: true, argv: command.argv };
        const stream = await openAgentSocket(client, route, command, call).catch((error: unknown) => {
          if (error instanceof Refusal && (error.code === 502 || error.code === 504))
            log.start(call, { ...start, isUnconfirmed: true });
          throw error;
        });
        const record = log.start(call, { ...start, isUnconfirmed: false });
        session.join(stream);
        await session.released;
        if (session.ending !== 'lost') record.finish(commandEnding(session.ending));
      }),
  };
}

/** With no word from the agent, the gateway has closed the connection, which is how a session is cancelled. */
function commandEnding(ending: ExecEnding | undefined): CommandEnding {
  if (!ending) return { state: 'canceled' };
  if ('failure' in ending) return { state: 'failed' };
  return { state: ending.exitCode === 0 ? 'succeeded' : 'failed', exitCode: ending.exitCode };
}
