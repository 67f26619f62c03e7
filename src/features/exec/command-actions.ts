import { type Caller, userCaller } from '../../contract/caller.js';
import { checkInteractive } from '../../contract/contract.js';
import { Refusal } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
import { checked } from '../../protocol/body.js';
import { type CommandRequest, commandRequestSchema, type Owner } from '../../protocol/commands.js';
import { isFinished } from '../../protocol/exec-result.js';
import { AGENT_TIMEOUT_MS, noSuchCommand } from './agent-answers.js';
import type { AgentPort } from './agent-port.js';
import { knownIdentity, ownerOf, termsOf } from './owners.js';
import type { ExecParts, ExecTarget } from './parts.js';

interface Asking {
  readonly call: Call;
  readonly caller: Caller;
  readonly target: ExecTarget;
  readonly parts: ExecParts;
}

/** `detach`, `list`, `read` and `kill`. Gives the answer. */
export async function commandAction(body: unknown, asking: Asking): Promise<object> {
  const { call, caller, target, parts } = asking;
  const request = checked(commandRequestSchema, body);
  // Like a session, they are not held to the bounds of bounded exec.
  checkInteractive(target.instance.contract, target.verb, call.objectAddress.component, {
    code: 501,
    what: 'commands that outlast a call',
  });
  parts.planner.transport.requireDirect('carries no interactive exec; it');
  const agent = parts.commands.agentFor(call, target);
  const owner = await ownerOf(call, caller, parts);
  if (request.action === 'detach') return detach(request, owner, agent, asking);

  if ('id' in request) call.notes = { ...call.notes, command: request.id };
  const waitMs = request.action === 'read' ? request.waitSeconds * 1000 : 0;
  const { commands, read } = await agent.ask({ request, owner }, AGENT_TIMEOUT_MS + waitMs);
  if (request.action === 'list') return { commands };
  const [command] = commands;
  if (!command) throw noSuchCommand(request.id);
  if (request.action === 'kill' && isFinished(command.state))
    parts.commands.noteEnd(call, target, request.id, command);
  return { command, ...read };
}

async function detach(
  request: Extract<CommandRequest, { action: 'detach' }>,
  owner: Owner,
  agent: AgentPort,
  { call, caller, target, parts }: Asking,
): Promise<object> {
  const { config, planner, source, commands } = parts;
  const { maxSeconds } = config.exec.interactive;
  if (request.timeoutSeconds > maxSeconds)
    throw new Refusal(400, 'parse', `invalid request: timeoutSeconds: must be at most ${maxSeconds}`);
  // A block must find the command long after this token has expired.
  const { workspace } = target.instance.ref;
  const identity =
    caller.type === 'token'
      ? await planner
          .read(caller, workspace, () => source.authorizer.identify(caller, workspace))
          .catch(() => {})
      : undefined;
  const key = `${owner.isScoped ? owner.credential : owner.user} ${call.head.headers.get('idempotency-key') || call.id}`;
  const seconds = request.timeoutSeconds || maxSeconds;
  const terms = termsOf(call, key, seconds, identity || (await knownIdentity(call, caller, parts)));
  const { id } = terms;
  if (!call.isOpen) throw new Refusal(400, 'relay', 'the caller has left');

  const kept = { id, owner, maxSeconds: seconds, caller: identity ? userCaller(identity) : undefined };
  const answer = await agent.ask({ request, owner, terms }, AGENT_TIMEOUT_MS).catch((error: unknown) => {
    const mayHaveStarted = error instanceof Refusal && (error.code === 502 || error.code === 504);
    if (mayHaveStarted) commands.noteDetach(call, target, kept, request, undefined);
    throw error;
  });
  const command = answer.commands.find((each) => each.id === id);
  commands.noteDetach(call, target, kept, request, command);
  if (!command) throw new Refusal(502, 'relay', "the agent's answer is not about this command");
  return { command };
}
