import { once } from 'node:events';
import { Reconnect, Refusal, ShuttingDown } from '../../contract/refusal.js';
import type { Call } from '../../core/call/call.js';
import type { Upstream } from '../../core/relay/downstream.js';
import type { ByteStream } from '../../http/byte-stream.js';
import type { RawHeaders } from '../../http/message.js';
import { WebSocketEnd } from '../../http/websocket/websocket-end.js';
import { CHANNEL, type ExecEnding, endingIn } from '../../protocol/channels.js';
import { controlIn, FAREWELL, REATTACH_MS, RESUMABLE_PROTOCOL } from '../../protocol/resumable.js';
import { CLOSE } from '../../protocol/tunnel.js';
import { clock } from '../../support/clock.js';
import { byChannel, type ExecHandshake, ExecSocket } from './exec-socket.js';
import type { ExecSettings } from './settings.js';

/** How long an agent has to read a close frame. */
const FAREWELL_MS = 5000;

type SessionBounds = ExecSettings['interactive'];

export interface Explainer {
  /** What to tell the caller, in place of the runner's own words for a failure. */
  explain?(failure: string): string;
  /** What a caller must know of a command whose connection is cut, unless that ends it. */
  readonly onCut?: string;
}

/** An interactive command: the caller's WebSocket joined to the agent's, within bounds that no agent can lift. */
export class ExecSession implements Upstream {
  /** Aborted when the gateway is done with the agent. */
  private readonly done = new AbortController();
  readonly released = once(this.done.signal, 'abort');
  /** How the command ended, if the agent has said. `lost` is a connection that broke before that. */
  ending: ExecEnding | 'lost' | undefined;
  /** Whether the command may outlast this session. */
  mayGoOn = false;
  private readonly caller: ExecSocket;
  private readonly isResumable: boolean;
  /** Set if the agent keeps the command. */
  private id: string | undefined;
  /** The close code for the agent. With none, the connection is cut. */
  private farewell: number | undefined;
  private agent: WebSocketEnd | undefined;
  private readonly idleTimer: NodeJS.Timeout;
  private readonly maxTimer: NodeJS.Timeout;
  private hasClosedStdin = false;
  /** Resizes for an agent that does not read would pile up without bound, and only the last one matters. */
  private heldResize: Buffer | undefined;

  /** It accepts the caller's WebSocket. */
  constructor(
    private readonly downstream: Call,
    handshake: ExecHandshake,
    headers: RawHeaders,
    private readonly bounds: SessionBounds,
    private readonly runner: Explainer,
  ) {
    const endAfter = (setting: 'maxSeconds' | 'idleSeconds', reason: string): NodeJS.Timeout =>
      clock.setTimeout(() => this.exceed(`${reason} ${bounds[setting]} s`, setting), bounds[setting] * 1000);
    this.maxTimer = endAfter('maxSeconds', 'it has lasted');
    this.idleTimer = endAfter('idleSeconds', 'it was idle for');
    this.isResumable = handshake.protocol === RESUMABLE_PROTOCOL;
    downstream.upstream = this;
    this.caller = new ExecSocket(downstream, handshake, headers, {
      onStream: (channel, bytes) => this.fromCaller(channel, bytes),
      onControl: (channel, message) => this.controlFromCaller(channel, message),
      onDrain: () => this.agent?.resume(),
      onClose: (code) => {
        // A proxy that restarts sends another code.
        if (this.isResumable && (code === CLOSE.normal || code === CLOSE.noCode))
          this.farewell ??= FAREWELL.goodbye;
        this.release();
      },
    });
  }

  join(stream: ByteStream, id?: string): void {
    if (this.done.signal.aborted) {
      stream.destroy();
      return;
    }
    this.id = id;
    this.mayGoOn = this.isResumable;
    const reader = byChannel({
      onStream: (channel, bytes) => this.fromAgent(channel, bytes),
      onControl: (channel, message) => this.controlFromAgent(channel, message),
      onMalformed: (problem) => this.cut(`the agent sent what is not valid: ${problem}`),
      onDrain: () => {
        this.sendResize();
        this.caller.webSocket.resume();
      },
      onClose: () => this.cut("the connection to the workload was cut before the command's end", Reconnect),
    });
    this.agent = new WebSocketEnd('client', stream, reader);
    this.agent.start();
    this.caller.webSocket.start();
  }

  interrupt(cause: Refusal): void {
    if (!this.isResumable)
      this.caller.interrupt(cause, this.agent && (this.handOverTo(cause) ?? this.runner.onCut));
    else if (cause instanceof Reconnect || this.downstream.isShed) this.caller.askToReconnect(cause);
    else {
      this.farewell = FAREWELL.refused;
      this.caller.interrupt(cause);
    }
    // It has not been reading, if the agent was never joined, and must see the caller's close.
    if (!this.agent) this.caller.webSocket.start();
  }

  /** Unless its caller can come back, the agent ends the command's process group when its connection goes. */
  release(): void {
    if (this.done.signal.aborted) return;
    this.done.abort();
    clock.clear(this.idleTimer);
    clock.clear(this.maxTimer);
    if (this.farewell) this.agent?.close(this.farewell, '', FAREWELL_MS);
    else this.agent?.destroy();
  }

  /** A caller who cannot resume keeps its command through a shutdown. Gives what it must be told. */
  private handOverTo(cause: Refusal): string | undefined {
    if (!(cause instanceof ShuttingDown) || !this.id || this.ending) return undefined;
    this.farewell = FAREWELL.reconnect;
    this.mayGoOn = true;
    const { resource, name, namespace, component } = this.downstream.objectAddress;
    const flags = [namespace && ` -n ${namespace}`, component && ` -c ${component}`].filter(Boolean).join('');
    const how = `sluice attach ${resource}/${name} ${this.id}${flags}`;
    return `the command runs on for ${REATTACH_MS / 60_000} minutes; to go back to it, run: ${how}`;
  }

  private fromCaller(channel: number, bytes: Buffer): boolean {
    if (channel !== CHANNEL.stdin) return this.refuseChannel(channel);
    if (!this.admit(bytes)) return true;
    this.downstream.bytesIn += bytes.length;
    return this.agent?.send(bytes, channel) ?? true;
  }

  private controlFromCaller(channel: number, message: Buffer): boolean {
    if (channel === CHANNEL.control && this.isResumable) return relayControl(message, this.agent);
    if (channel === CHANNEL.resize) {
      this.heldResize = message;
      this.sendResize();
    } else if (channel !== CHANNEL.close) {
      this.refuseChannel(channel);
    } else if (message[0] === CHANNEL.stdin && !this.hasClosedStdin) {
      this.hasClosedStdin = true;
      this.agent?.send(Buffer.of(CHANNEL.stdin), channel);
    }
    return true;
  }

  private controlFromAgent(channel: number, message: Buffer): boolean {
    if (channel === CHANNEL.status) this.finish(message);
    return channel !== CHANNEL.control || !this.isResumable || relayControl(message, this.caller.webSocket);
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
    if (this.done.signal.aborted || this.ending) return false;
    if (downstream.bytesIn + downstream.bytesOut + length > bounds.maxBytes) {
      this.exceed(`its data came to more than ${bounds.maxBytes} bytes`, 'maxBytes');
      return false;
    }
    this.idleTimer.refresh();
    downstream.noteActivity();
    return true;
  }

  private finish(status: Buffer): void {
    if (this.done.signal.aborted || this.ending) return;
    const ending = endingIn(status.toString());
    const { explain } = this.runner;
    this.ending = 'failure' in ending && explain ? { failure: explain(ending.failure) } : ending;
    this.caller.end(this.ending);
    // The agent keeps the output until the caller's close shows that all has arrived.
    if (!this.isResumable) this.release();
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

  private cut(message: string, Cause = Refusal): void {
    if (this.done.signal.aborted) return;
    if (!this.ending) {
      this.ending = 'lost';
      this.downstream.fail(new Cause(502, 'relay', message));
    }
    this.release();
  }
}

/** It is written anew, so that the channel carries nothing past the bound on bytes. */
function relayControl(message: Buffer, to: WebSocketEnd | undefined): boolean {
  return to?.send(Buffer.from(JSON.stringify(controlIn(message))), CHANNEL.control) ?? true;
}
