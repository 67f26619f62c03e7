import { once } from 'node:events';
import { Refusal } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
import type { Plan } from '../../core/call/plan.js';
import type { Downstream, Upstream } from '../../core/relay/downstream.js';
import { replicaHeaders } from '../../core/relay/notices.js';
import type { Route } from '../../core/transport/route.js';
import type { ByteStream } from '../../http/byte-stream.js';
import type { HttpClient } from '../../http/client.js';
import type { RawHeaders } from '../../http/message.js';
import { WebSocketEnd } from '../../http/websocket/websocket-end.js';
import { CHANNEL, type ExecEnding, type ExecQuery, endingIn } from '../../protocol/channels.js';
import { clock } from '../../support/clock.js';
import { openAgentSocket } from './agent-port.js';
import type { CommandEnding } from './command-log.js';
import { byChannel, checkExecHandshake, type ExecHandshake, ExecSocket } from './exec-socket.js';
import type { ExecParts, ExecTarget } from './running-commands.js';
import type { ExecSettings } from './settings.js';

type SessionBounds = ExecSettings['interactive'];

/** What starts a command, and carries its streams in Kubernetes' channel protocol. */
export interface CommandRunner {
  open(call: Call, command: ExecQuery): Promise<ByteStream>;
  /** What to tell the caller, in place of the runner's own words for a failure. */
  explain?(failure: string): string;
  /** What a caller must know of a command whose connection is cut, unless that ends it. */
  readonly onCut?: string;
}

export function agentRunner(client: HttpClient, route: Route): CommandRunner {
  return { open: (call, command) => openAgentSocket(client, route, command, call) };
}

/**
 * A command with stdin, and a terminal if it asks for one. The session lasts as long as its WebSocket to the runner.
 * A bounded command is polled instead, so that it outlives a connection and can pass through an API server.
 */
export function sessionPlan(
  target: ExecTarget,
  runner: CommandRunner,
  { limits, log, config }: ExecParts,
): Plan {
  const { instance, route } = target;
  return {
    type: 'exec',
    ...target,
    hasNoDeadline: true,
    serve: (call, caller) =>
      limits.asSession(caller, instance.ref, async () => {
        const command = checkExecHandshake(call.head, call.objectAddress.query);
        call.noteActivity();
        const session = new ExecSession(
          call,
          command,
          replicaHeaders(route),
          config.exec.interactive,
          runner,
        );
        const facts = { session: call.id, interactive: true };
        const { stream, record } = await log.opened(call, facts, command.argv, runner.open(call, command));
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

/** An interactive command: the caller's WebSocket joined to the agent's, within bounds that no agent can lift. */
class ExecSession implements Upstream {
  /** Aborted when the gateway is done with the agent. */
  private readonly done = new AbortController();
  readonly released = once(this.done.signal, 'abort');
  /** How the command ended, if the agent has said. `lost` is a connection that broke before that. */
  ending: ExecEnding | 'lost' | undefined;
  private readonly caller: ExecSocket;
  private agent: WebSocketEnd | undefined;
  private readonly idleTimer: NodeJS.Timeout;
  private readonly maxTimer: NodeJS.Timeout;
  private hasClosedStdin = false;
  /** Resizes for an agent that does not read would pile up without bound, and only the last one matters. */
  private heldResize: Buffer | undefined;

  /** It accepts the caller first: after a refused WebSocket, kubectl tries SPDY and prints only that error. */
  constructor(
    private readonly downstream: Downstream,
    handshake: ExecHandshake,
    headers: RawHeaders,
    private readonly bounds: SessionBounds,
    private readonly runner: CommandRunner,
  ) {
    const endAfter = (setting: 'maxSeconds' | 'idleSeconds', reason: string): NodeJS.Timeout =>
      clock.setTimeout(() => this.exceed(`${reason} ${bounds[setting]} s`, setting), bounds[setting] * 1000);
    this.maxTimer = endAfter('maxSeconds', 'it has lasted');
    this.idleTimer = endAfter('idleSeconds', 'it was idle for');
    downstream.upstream = this;
    this.caller = new ExecSocket(downstream, handshake, headers, {
      onStream: (channel, bytes) => this.fromCaller(channel, bytes),
      onControl: (channel, message) => this.controlFromCaller(channel, message),
      onDrain: () => this.agent?.resume(),
      onClose: () => this.release(),
    });
  }

  join(stream: ByteStream): void {
    if (this.done.signal.aborted) {
      stream.destroy();
      return;
    }
    const reader = byChannel({
      onStream: (channel, bytes) => this.fromAgent(channel, bytes),
      onControl: (channel, message) => channel === CHANNEL.status && this.finish(message),
      onMalformed: (problem) => this.cut(`the agent sent what is not valid: ${problem}`),
      onDrain: () => {
        this.sendResize();
        this.caller.webSocket.resume();
      },
      onClose: () => this.cut("the connection to the workload was cut before the command's end"),
    });
    this.agent = new WebSocketEnd('client', stream, reader);
    this.agent.start();
    this.caller.webSocket.start();
  }

  interrupt(cause: Refusal): void {
    this.caller.interrupt(cause, this.agent && this.runner.onCut);
    // It has not been reading, if the agent was never joined, and must see the caller's close.
    if (!this.agent) this.caller.webSocket.start();
  }

  /** The agent ends the command's process group when its connection goes. */
  release(): void {
    this.done.abort();
    clock.clear(this.idleTimer);
    clock.clear(this.maxTimer);
    this.agent?.destroy();
  }

  private fromCaller(channel: number, bytes: Buffer): boolean {
    if (channel !== CHANNEL.stdin) return this.refuseChannel(channel);
    if (!this.admit(bytes)) return true;
    this.downstream.bytesIn += bytes.length;
    return this.agent?.send(bytes, channel) ?? true;
  }

  private controlFromCaller(channel: number, message: Buffer): void {
    if (channel === CHANNEL.resize) {
      this.heldResize = message;
      this.sendResize();
    } else if (channel !== CHANNEL.close) {
      this.refuseChannel(channel);
    } else if (message[0] === CHANNEL.stdin && !this.hasClosedStdin) {
      this.hasClosedStdin = true;
      this.agent?.send(Buffer.of(CHANNEL.stdin), channel);
    }
  }

  private sendResize(): void {
    if (!this.heldResize || !this.agent?.isKeepingUp) return;
    this.agent.send(this.heldResize, CHANNEL.resize);
    this.heldResize = undefined;
  }

  private fromAgent(channel: number, bytes: Buffer): boolean {
    if (channel === CHANNEL.stdin || !this.admit(bytes)) return true;
    return this.caller.send(channel, bytes);
  }

  /** Whether this data may pass. If it would go over the bound, the session ends. */
  private admit({ length }: Buffer): boolean {
    const { downstream, bounds } = this;
    if (this.done.signal.aborted) return false;
    if (downstream.bytesIn + downstream.bytesOut + length > bounds.maxBytes) {
      this.exceed(`its data came to more than ${bounds.maxBytes} bytes`, 'maxBytes');
      return false;
    }
    this.idleTimer.refresh();
    downstream.noteActivity();
    return true;
  }

  private finish(status: Buffer): void {
    if (this.done.signal.aborted) return;
    const ending = endingIn(status.toString());
    const { explain } = this.runner;
    this.ending = 'failure' in ending && explain ? { failure: explain(ending.failure) } : ending;
    this.caller.end(this.ending);
    this.release();
  }

  private refuseChannel(channel: number): true {
    this.downstream.fail(new Refusal(400, 'parse', `a caller may not send on channel ${channel}`));
    return true;
  }

  private exceed(reason: string, setting: keyof SessionBounds): void {
    this.downstream.fail(
      new Refusal(429, 'limit', `the session was ended because ${reason} (exec.interactive.${setting})`),
    );
  }

  private cut(message: string): void {
    if (this.done.signal.aborted) return;
    this.ending = 'lost';
    this.downstream.fail(new Refusal(502, 'relay', message));
  }
}
