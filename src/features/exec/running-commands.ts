import { type Caller, sha256 } from '../../contract/caller.js';
import type { ExecVerb } from '../../contract/contract.js';
import type { Call } from '../../core/call/call.js';
import type { Instance } from '../../core/call/instance.js';
import { OLDEST } from '../../core/confinement/replicas.js';
import type { Route } from '../../core/transport/route.js';
import type { HttpClient } from '../../http/client.js';
import type { Owner } from '../../protocol/commands.js';
import type { AgentStart } from '../../protocol/exec.js';
import type { ExecResult } from '../../protocol/exec-result.js';
import { type AgentListener, AgentPort } from './agent-port.js';
import { askerOf, boundedAskerOf } from './askers.js';
import type { CommandFollower } from './command-follower.js';
import type { CommandEnding, CommandLog, RecordedCommand } from './command-log.js';
import { ExecStarts } from './exec-starts.js';

/** The agent that an exec verb leads to. */
export interface ExecTarget {
  readonly instance: Instance;
  readonly verb: ExecVerb;
  readonly route: Route;
}

/** A command that an agent keeps under an id. */
interface Kept {
  readonly id: string;
  readonly owner: Owner;
  readonly maxSeconds: number;
  /** In place of the call's own. */
  readonly caller?: Caller | undefined;
}

/** What calls learn of commands that go on after them. Each command is recorded once. */
export class RunningCommands {
  /** Those whose starter is attached here. The record of their end is left to that session. */
  private readonly inSession = new Set<string>();
  private readonly starts = new ExecStarts();

  constructor(
    private readonly client: HttpClient,
    private readonly log: CommandLog,
    readonly follower: CommandFollower,
  ) {}

  /** The way to the agent for one call. All that the agent says through it is taken in. */
  agentFor(call: Call, { instance, verb, route }: ExecTarget): AgentPort {
    const replica = call.request?.scope.replica;
    const claim = this.starts.claimFor(`${instance.ref.key} ${instance.uid}`, (replica ?? OLDEST) !== OLDEST);
    const listener = this.listenerFor(call, instance);
    return new AgentPort(route, this.client, verb.maxOutputBytes, call, listener, claim);
  }

  /** With no `result`, the agent gave no answer, and the command may not have started. */
  noteDetach(
    call: Call,
    target: ExecTarget,
    kept: Kept,
    request: { readonly argv: readonly string[] },
    result: CommandEnding | undefined,
  ): void {
    const key = keyOf(target.instance, kept.id);
    const start = { key, digest: sha256(JSON.stringify(request)), isActivity: !call.isPassive };
    if (this.follower.isRepeat(start, result)) return;
    const facts = { session: call.id, command: kept.id, interactive: true };
    this.follow(
      call,
      target,
      kept,
      start.digest,
      this.log.start(call, facts, request.argv, result ? undefined : { unconfirmed: true }),
    );
  }

  async whileAttached({ instance }: ExecTarget, id: string, session: unknown): Promise<void> {
    const key = keyOf(instance, id);
    this.inSession.add(key);
    await session;
    this.inSession.delete(key);
  }

  /** A session has ended, and its command may not have. There is no `record` if the call only attached. */
  noteLeft(call: Call, target: ExecTarget, kept: Kept, record: RecordedCommand | undefined): void {
    const key = keyOf(target.instance, kept.id);
    if (!this.follower.knows(key) && !this.inSession.has(key)) this.follow(call, target, kept, '', record);
    this.follower.pollSoon(key);
  }

  /** A call has seen the end of an interactive command. */
  noteEnd(
    call: Call,
    { instance }: ExecTarget,
    id: string,
    ending: CommandEnding,
    record?: RecordedCommand,
  ): void {
    const key = keyOf(instance, id);
    if (this.inSession.has(key)) return;
    this.follower.note(
      key,
      ending,
      () => record ?? this.log.resume(call, { command: id, interactive: true }),
    );
  }

  private follow(
    call: Call,
    target: ExecTarget,
    { id, owner, maxSeconds, caller }: Kept,
    digest: string,
    record: RecordedCommand | undefined,
  ): void {
    this.follower.add(call, {
      key: keyOf(target.instance, id),
      digest,
      instance: target.instance,
      caller,
      record: record ?? this.log.resume(call, { command: id, interactive: true }),
      ask: askerOf(this.agentFor(call, target).detached(), structuredClone({ id, owner })),
      timeoutMs: maxSeconds * 1000,
      // Only a Sluice token can be revoked here. One that merely attached must not take the command with it.
      outlastsToken: !record || call.caller?.type !== 'user',
      isActivity: !call.isPassive,
    });
  }

  private listenerFor(call: Call, instance: Instance): AgentListener {
    return (agent, message, result) => {
      const sessionID = (message.action === 'start' && result?.sessionID) || message.sessionID;
      const key = keyOf(instance, `${message.callerKey} ${sessionID}`);
      if (message.action === 'start')
        this.noteStart(key, call, instance, agent, { ...message, sessionID }, result);
      if (result)
        this.follower.note(key, result, () =>
          this.log.resume(call, { session: sessionID, interactive: false }),
        );
    };
  }

  private noteStart(
    key: string,
    call: Call,
    instance: Instance,
    agent: AgentPort,
    { sessionID, requestID, callerKey, fingerprint, argv, timeoutMs }: AgentStart,
    result: ExecResult | undefined,
  ): void {
    const digest = sha256(`${requestID} ${fingerprint}`);
    const start = { key, digest, isActivity: !call.isPassive && result !== undefined };
    if (this.follower.isRepeat(start, result)) return;
    const facts = { session: sessionID, interactive: false };
    this.follower.add(call, {
      instance,
      record: this.log.start(call, facts, argv, result ? undefined : { unconfirmed: true }),
      ask: boundedAskerOf(agent.detached(), { sessionID, requestID, callerKey }),
      timeoutMs,
      ...start,
    });
  }
}

function keyOf({ ref, uid }: Instance, name: string): string {
  return sha256(`${ref.key} ${uid} ${name}`);
}
