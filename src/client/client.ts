import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import type { ExecResult } from '../protocol/exec-result.js';
import type { InstanceIndex } from '../protocol/index-document.js';
import type { CommandInfo } from '../protocol/resumable.js';
import type { TokenStatus } from '../protocol/tokens.js';
import type { Route } from './access.js';
import type { CommandOutput, ReadOutputOptions, StartOptions } from './commands.js';
import * as commands from './commands.js';
import type { ClientOptions } from './connection.js';
import { hasStatus } from './errors.js';
import type { ExecOptions } from './exec.js';
import { FileCalls } from './files/calls.js';
import { RemoteFiles } from './files/remote-files.js';
import type { LogOptions } from './logs.js';
import { agentTunnel } from './loopback.js';
import { checkWorkdir, findOffer, type Located } from './offers.js';
import type { PortForward, PortForwardOptions } from './port-forward.js';
import type { PreviewLink, PreviewLinkOptions } from './preview.js';
import { type CallOptions, type InstanceRef, RestClient } from './rest-client.js';
import type { AttachOptions, RemoteCommand, SpawnOptions } from './spawn.js';
import type { SyncOptions, SyncRound } from './sync/options.js';
import type { TokenOptions } from './tokens.js';

/** Calls a gateway. A refusal, an error status or a failed connection is a thrown `SluiceError`. */
export class Client {
  protected readonly gateway: RestClient;

  constructor(options: ClientOptions = {}) {
    this.gateway = new RestClient(options);
  }

  /** With `check`, each verb also says whether a call of it would work now. */
  describe(
    ref: InstanceRef,
    { signal, check }: Pick<CallOptions, 'signal'> & { check?: boolean } = {},
  ): Promise<InstanceIndex> {
    if (check) return this.gateway.json({ ...ref, component: undefined }, '?check=true', { signal });
    return this.gateway.json({ ...ref, replica: undefined }, '', { signal });
  }

  /** `path` is `verb[/tail][?query]`. Resolves at the head of the answer. */
  async call(ref: InstanceRef, path: string, options?: CallOptions): Promise<IncomingMessage> {
    const [verb = ''] = path.split(/[/?]/, 1);
    return this.callOffer(ref, verb, options?.signal, (found) => this.gateway.request(found, path, options));
  }

  async *logs(ref: InstanceRef, options: LogOptions = {}): AsyncGenerator<Buffer> {
    const index = await this.describe(ref, { signal: options.signal });
    const offer = findOffer(index, ref, 'log', options.previous);
    if (offer.summary.pods) {
      const { readPodLogs } = await import('./pods/logs.js');
      return yield* readPodLogs(this.gateway, offer.ref, index, options);
    }
    if (options.previous)
      throw new Error(`only a Pod has a previous log, and the Pods of ${ref.name} do not serve "log"`);
    const { readLogs } = await import('./logs.js');
    yield* readLogs(this.gateway, offer.ref, options);
  }

  async exec(ref: InstanceRef, argv: readonly string[], options: ExecOptions = {}): Promise<ExecResult> {
    const offer = await this.locate(ref, 'exec', options.signal);
    checkWorkdir(offer, options.workdir);
    if (offer.summary.pods)
      return (await import('./pods/exec.js')).runInPod(this.gateway, offer, argv, options);
    const { runCommand } = await import('./exec.js');
    return runCommand(this.gateway, offer.ref, argv, options);
  }

  /** Interactive exec: a command as streams of bytes. Resolves once the gateway has accepted it. */
  async spawn(ref: InstanceRef, argv: readonly string[], options: SpawnOptions = {}): Promise<RemoteCommand> {
    const { spawnCommand } = await import('./spawn.js');
    return this.callOffer(ref, 'exec', options.signal, (found) =>
      spawnCommand(this.gateway, found, argv, options),
    );
  }

  /** Starts a command that runs with no one attached, until it ends or for `exec.interactive.maxSeconds`. */
  async startCommand(
    ref: InstanceRef,
    argv: readonly string[],
    options: StartOptions = {},
  ): Promise<CommandInfo> {
    return commands.startCommand(this.gateway, await this.agentsOf(ref, options), argv, options);
  }

  /** The caller's own commands, running and lately ended. */
  async listCommands(ref: InstanceRef, options: Pick<CallOptions, 'signal'> = {}): Promise<CommandInfo[]> {
    return commands.listCommands(this.gateway, await this.agentsOf(ref, options), options.signal);
  }

  /** The output that is kept, and then all that follows. To leave does not end the command. */
  async attach(ref: InstanceRef, id: string, options: AttachOptions = {}): Promise<RemoteCommand> {
    const { attachCommand } = await import('./spawn.js');
    return commands.findCommand(await this.agentsOf(ref, options), id, (agent) =>
      attachCommand(this.gateway, agent, id, options),
    );
  }

  /** The end of a command's output so far. */
  async readOutput(ref: InstanceRef, id: string, options: ReadOutputOptions = {}): Promise<CommandOutput> {
    return commands.findCommand(await this.agentsOf(ref, options), id, (agent) =>
      commands.readOutput(this.gateway, agent, id, options),
    );
  }

  /** Resolves once it has ended. */
  async killCommand(
    ref: InstanceRef,
    id: string,
    options: Pick<CallOptions, 'signal'> = {},
  ): Promise<CommandInfo> {
    return commands.findCommand(await this.agentsOf(ref, options), id, (agent) =>
      commands.killCommand(this.gateway, agent, id, options.signal),
    );
  }

  /** Whether commands here can outlast a connection, and take variables and signals. */
  keepsCommands(ref: InstanceRef, options: Pick<CallOptions, 'signal'> = {}): Promise<boolean> {
    return this.agentsOf(ref, options)
      .then(([agent]) => commands.keepsCommands(this.gateway, agent, options.signal))
      .catch((error: unknown) => (hasStatus(error, 501) ? false : Promise.reject(error)));
  }

  /** Makes the workload's directory follow `directory`, in every replica. Gives each one's latest round. */
  async sync(ref: InstanceRef, directory: string, options: SyncOptions = {}): Promise<SyncRound[]> {
    const [{ DirectorySync }, found] = await Promise.all([
      import('./sync/sync.js'),
      this.locate(ref, 'sync', options.signal),
    ]);
    return new DirectorySync(this.gateway, found.ref, directory, options).run();
  }

  /** The files in the agent's working directory. Nothing is called until one of its methods is. */
  files(ref: InstanceRef): RemoteFiles {
    return new RemoteFiles(new FileCalls(this.gateway, ref, (signal) => this.describe(ref, { signal })));
  }

  async portForward(ref: InstanceRef, options: PortForwardOptions): Promise<PortForward> {
    const { verb = 'portforward', remotePort } = options;
    const index = await this.describe(ref);
    const { forwardPort } = await import('./port-forward.js');
    const byAgent =
      verb === 'portforward' && typeof remotePort === 'number' && agentTunnel(index, ref, remotePort);
    if (byAgent)
      return { ...(await forwardPort(this.gateway, byAgent.ref, byAgent.path, options)), remotePort };
    const offer = findOffer(index, ref, verb, remotePort !== undefined);
    if (!offer.summary.tcp)
      throw new Error(`"${verb}" is not a TCP verb; the Template must list it in sluice.dev/tcp-verbs`);
    if (offer.summary.pods) {
      const chosen = await (await import('./pods/ports.js')).remotePortOf(
        this.gateway,
        offer,
        index,
        options,
      );
      const forward = await forwardPort(this.gateway, offer.ref, `${verb}?ports=${chosen}`, options);
      return { ...forward, remotePort: chosen };
    }
    if (remotePort !== undefined)
      throw new Error(`"${verb}" of ${ref.name} leads to one fixed port; give only the local one`);
    return forwardPort(this.gateway, offer.ref, verb, options);
  }

  /** One TCP connection to a port on the workload's own loopback. It needs the rights to forward ports and to exec. */
  async dial(ref: InstanceRef, port: number, { signal }: Pick<CallOptions, 'signal'> = {}): Promise<Duplex> {
    const { dialLoopback } = await import('./dial.js');
    return dialLoopback(this.gateway, () => this.describe(ref, { signal }), ref, port, signal);
  }

  /** A link that opens the app in a browser, signed in as the caller. */
  async previewLink(ref: InstanceRef, options: PreviewLinkOptions = {}): Promise<PreviewLink> {
    const { createPreviewLink } = await import('./preview.js');
    return createPreviewLink(this.gateway, ref, options);
  }

  /** A Sluice token for this object alone. It can do what the caller may, within `verbs`, until it ends. */
  async createToken(ref: InstanceRef, options: TokenOptions = {}): Promise<TokenStatus> {
    const { createToken } = await import('./tokens.js');
    return (await createToken(this.gateway, ref, options)).status;
  }

  /** Ends a token that the caller made, and its streams. */
  async revokeToken(id: string, { signal }: Pick<CallOptions, 'signal'> = {}): Promise<void> {
    const { revokeToken } = await import('./tokens.js');
    return revokeToken(this.gateway, id, signal);
  }

  /** The route that a call would take now, and the origin of its server. */
  async route(): Promise<{ route: Route; server: string }> {
    const { route, url } = await this.gateway.access();
    return { route, server: url.origin };
  }

  private async agentsOf(
    ref: InstanceRef,
    { signal }: Pick<CallOptions, 'signal'>,
  ): Promise<commands.Agents> {
    return commands.agentsOf(await this.describe(ref, { signal }), ref);
  }

  private async locate(ref: InstanceRef, verb: string, signal?: AbortSignal): Promise<Located> {
    return findOffer(await this.describe(ref, { signal }), ref, verb);
  }

  /** A component that is named is called with no look at the index, unless it turns out to be none. */
  private async callOffer<Result>(
    ref: InstanceRef,
    verb: string,
    signal: AbortSignal | undefined,
    call: (found: InstanceRef) => Promise<Result>,
  ): Promise<Result> {
    if (!ref.component || ref.container) return call((await this.locate(ref, verb, signal)).ref);
    return call(ref).catch(async (error: unknown) => {
      if (!hasStatus(error, 404) || error.step !== 'contract') throw error;
      const index = await this.describe(ref, { signal });
      if (!Object.values(index.verbs).some(({ pods }) => pods)) throw error;
      return call(findOffer(index, ref, verb).ref);
    });
  }
}
