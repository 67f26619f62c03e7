import type { Caller } from '../../contract/caller.js';
import type { Call } from '../../core/call/call.js';
import type { Plan } from '../../core/call/plan.js';
import { replicaHeaders } from '../../core/relay/notices.js';
import type { ByteStream } from '../../http/byte-stream.js';
import type { ExecEnding, ExecQuery } from '../../protocol/channels.js';
import { RESUMABLE_PROTOCOL } from '../../protocol/resumable.js';
import { type AgentSocket, openAgentSocket } from './agent-socket.js';
import type { CommandEnding, RecordedCommand } from './command-log.js';
import { ExecSession, type Explainer } from './exec-session.js';
import { checkExecHandshake, type ExecHandshake, sessionRequestIn } from './exec-socket.js';
import { knownIdentity, ownerOf, termsOf } from './owners.js';
import type { ExecParts, ExecTarget } from './parts.js';

/** What starts a command with no agent, and carries its streams in Kubernetes' channel protocol. */
export interface CommandRunner extends Explainer {
  open(call: Call, command: ExecQuery): Promise<ByteStream>;
}

type Serve = (call: Call, caller: Caller) => Promise<void>;

/** A command with stdin, and a terminal if it asks for one. It lasts as long as its WebSocket to the runner. */
export function sessionPlan(target: ExecTarget, runner: CommandRunner, parts: ExecParts): Plan {
  return planOf(target, parts, async (call) => {
    const handshake = checkExecHandshake(call.head, call.objectAddress.query);
    const session = accept(call, handshake, target, parts, runner);
    const facts = { session: call.id, interactive: true };
    const { stream, record } = await parts.log.opened(
      call,
      facts,
      handshake.argv,
      runner.open(call, handshake),
    );
    session.join(stream);
    await session.released;
    if (session.ending !== 'lost') record.finish(commandEnding(session.ending));
  });
}

/** The same in the agent, where the command can outlast the connection. */
export function agentSessionPlan(target: ExecTarget, parts: ExecParts): Plan {
  return planOf(target, parts, (call, caller) => serveInAgent(call, caller, target, parts));
}

function planOf(target: ExecTarget, { limits }: ExecParts, serve: Serve): Plan {
  return {
    type: 'exec',
    ...target,
    hasNoDeadline: true,
    serve: (call, caller) => limits.asSession(caller, target.instance.ref, () => serve(call, caller)),
  };
}

async function serveInAgent(call: Call, caller: Caller, target: ExecTarget, parts: ExecParts): Promise<void> {
  const { client, config, log, commands } = parts;
  const request = sessionRequestIn(call.head);
  const handshake = checkExecHandshake(call.head, call.objectAddress.query, request);
  // After a refused WebSocket, kubectl tries SPDY and prints only that error. Sluice's client can read a refusal.
  let session = request ? undefined : accept(call, handshake, target, parts);

  const owner = await ownerOf(call, caller, parts);
  const identity = await knownIdentity(call, caller, parts);
  const terms = termsOf(call, call.id, config.exec.interactive.maxSeconds, identity);
  if (!call.isOpen) return;
  const isNew = request?.id === undefined;
  const id = request?.id ?? terms.id;
  if (!isNew) call.notes = { ...call.notes, command: id };
  const mayBePlain = handshake.protocol !== RESUMABLE_PROTOCOL;
  const opening = openAgentSocket(
    client,
    target.route,
    handshake,
    { owner, terms, request },
    mayBePlain,
    call,
  );
  const facts = { session: call.id, command: id, interactive: true };
  const { stream: socket, record }: { stream: AgentSocket; record?: RecordedCommand } = isNew
    ? await log.opened(call, facts, handshake.argv, opening)
    : { stream: await opening };

  const isResumable = request !== undefined && socket.isKept;
  const protocol = isResumable ? RESUMABLE_PROTOCOL : handshake.protocol;
  if (call.isOpen) session ??= accept(call, { ...handshake, protocol }, target, parts);
  if (session) session.join(socket.stream, socket.isKept ? id : undefined);
  else socket.stream.destroy();
  await (isNew ? commands.whileAttached(target, id, session?.released) : session?.released);

  const ending = session?.ending;
  const mayGoOn = typeof ending !== 'object' && (!isNew || session?.mayGoOn);
  if (mayGoOn) commands.noteLeft(call, target, { id, owner, maxSeconds: terms.maxSeconds }, record);
  else if (ending !== 'lost') commands.noteEnd(call, target, id, commandEnding(ending), record);
}

function accept(
  call: Call,
  handshake: ExecHandshake,
  { route }: ExecTarget,
  { config }: ExecParts,
  explainer: Explainer = {},
): ExecSession {
  call.noteActivity();
  return new ExecSession(call, handshake, replicaHeaders(route), config.exec.interactive, explainer);
}

/** With no word from the agent, the gateway has closed the connection, which is how a session is cancelled. */
function commandEnding(ending: ExecEnding | undefined): CommandEnding {
  if (!ending) return { state: 'canceled' };
  if ('failure' in ending) return { state: 'failed' };
  return { state: ending.exitCode === 0 ? 'succeeded' : 'failed', exitCode: ending.exitCode };
}
