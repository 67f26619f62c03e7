import type { IncomingMessage } from 'node:http';
import type { ExecResult } from '../protocol/exec-result.js';
import type { InstanceIndex, VerbSummary } from '../protocol/index-document.js';
import type { ClientOptions } from './connection.js';
import type { ExecOptions } from './exec.js';
import type { LogOptions } from './logs.js';
import type { PortForward, PortForwardOptions } from './port-forward.js';
import type { PreviewLink, PreviewLinkOptions } from './preview.js';
import { type CallOptions, type InstanceRef, RestClient } from './rest-client.js';
import type { RemoteCommand, SpawnOptions } from './spawn.js';
import type { SyncOptions, SyncRound } from './sync/options.js';

/** Calls a gateway. A refusal, an error status or a failed connection is a thrown `SluiceError`. */
export class Client {
  private readonly gateway: RestClient;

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
    return this.gateway.request(
      ref.component ? ref : await this.locate(ref, verb, options?.signal),
      path,
      options,
    );
  }

  async *logs(ref: InstanceRef, options: LogOptions = {}): AsyncGenerator<Buffer> {
    const { readLogs } = await import('./logs.js');
    yield* readLogs(this.gateway, await this.locate(ref, 'log', options.signal), options);
  }

  async exec(ref: InstanceRef, argv: readonly string[], options: ExecOptions = {}): Promise<ExecResult> {
    const { runCommand } = await import('./exec.js');
    return runCommand(this.gateway, await this.locate(ref, 'exec', options.signal), argv, options);
  }

  /** Interactive exec: a command as streams of bytes. Resolves once the gateway has accepted it. */
  async spawn(ref: InstanceRef, argv: readonly string[], options: SpawnOptions = {}): Promise<RemoteCommand> {
    const { spawnCommand } = await import('./spawn.js');
    const found = ref.component ? ref : await this.locate(ref, 'exec', options.signal);
    return spawnCommand(this.gateway, found, argv, options);
  }

  /** Makes the workload's directory follow `directory`, in every replica. Gives each one's latest round. */
  async sync(ref: InstanceRef, directory: string, options: SyncOptions = {}): Promise<SyncRound[]> {
    const [{ DirectorySync }, found] = await Promise.all([
      import('./sync/sync.js'),
      this.locate(ref, 'sync', options.signal),
    ]);
    return new DirectorySync(this.gateway, found, directory, options).run();
  }

  async portForward(ref: InstanceRef, options: PortForwardOptions): Promise<PortForward> {
    const { verb = 'portforward' } = options;
    const { component, summary } = findOffer(await this.describe(ref), ref, verb);
    if (!summary.tcp)
      throw new Error(`"${verb}" is not a TCP verb; the Template must list it in sluice.dev/tcp-verbs`);
    const { forwardPort } = await import('./port-forward.js');
    return forwardPort(this.gateway, { ...ref, component }, verb, options);
  }

  /** A link that opens the app in a browser, signed in as the caller. */
  async previewLink(ref: InstanceRef, options: PreviewLinkOptions = {}): Promise<PreviewLink> {
    const { createPreviewLink } = await import('./preview.js');
    return createPreviewLink(this.gateway, ref, options);
  }

  private async locate(ref: InstanceRef, verb: string, signal?: AbortSignal): Promise<InstanceRef> {
    return { ...ref, component: findOffer(await this.describe(ref, { signal }), ref, verb).component };
  }
}

export interface Offer {
  readonly component: string | undefined;
  readonly verb: string;
  readonly summary: VerbSummary;
}

/** Who offers the verb: the component that was named, else the instance itself, else its only component that does. */
export function findOffer(index: InstanceIndex, ref: InstanceRef, verb: string): Offer {
  const offers = offersIn(index);
  const matches = offers.filter(
    (offer) => offer.verb === verb && (!ref.component || offer.component === ref.component),
  );
  const [first] = matches;
  if (!first) {
    const names = offers.map(({ component, verb }) => (component ? `${component}/${verb}` : verb));
    const wanted = ref.component ? `${ref.component}/${verb}` : verb;
    throw new Error(`${ref.name} does not offer "${wanted}"; it offers ${names.join(', ') || 'nothing'}`);
  }
  if (first.component && matches.length > 1) {
    throw new Error(
      `several components offer "${verb}"; choose one with -c: ${matches.map((match) => match.component).join(', ')}`,
    );
  }
  return first;
}

/** Every verb of an index, the instance's own first. */
export function offersIn(index: InstanceIndex): Offer[] {
  const offers = (component: string | undefined, verbs: InstanceIndex['verbs']): Offer[] =>
    Object.entries(verbs).map(([verb, summary]) => ({ component, verb, summary }));
  const ofComponents = Object.entries(index.components).flatMap(([name, { verbs }]) => offers(name, verbs));
  return [...offers(undefined, index.verbs), ...ofComponents];
}
