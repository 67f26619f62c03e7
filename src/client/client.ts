import type { IncomingMessage } from 'node:http';
import type { ExecResult } from '../contract/exec.js';
import type { InstanceIndex, VerbSummary } from '../contract/index-document.js';
import type { ClientOptions } from './connection.js';
import { type ExecOptions, runCommand } from './exec.js';
import { type LogOptions, readLogs } from './logs.js';
import { forwardPort, type PortForward, type PortForwardOptions } from './port-forward.js';
import { type CallOptions, type InstanceRef, Transport } from './transport.js';

/** Calls a gateway. A refusal, an error status or a failed connection is a thrown `SluiceError`. */
export class Client {
  private readonly transport: Transport;

  constructor(options: ClientOptions = {}) {
    this.transport = new Transport(options);
  }

  describe(ref: InstanceRef, { signal }: Pick<CallOptions, 'signal'> = {}): Promise<InstanceIndex> {
    return this.transport.json(ref, '', { signal });
  }

  /** `path` is `verb[/tail][?query]`. Resolves at the head of the answer. */
  async call(ref: InstanceRef, path: string, options?: CallOptions): Promise<IncomingMessage> {
    const [verb = ''] = path.split(/[/?]/, 1);
    return this.transport.request(
      ref.component ? ref : (await this.locate(ref, verb, options?.signal)).ref,
      path,
      options,
    );
  }

  async *logs(ref: InstanceRef, options: LogOptions = {}): AsyncGenerator<Buffer> {
    yield* readLogs(this.transport, (await this.locate(ref, 'log', options.signal)).ref, options);
  }

  async exec(ref: InstanceRef, argv: readonly string[], options: ExecOptions = {}): Promise<ExecResult> {
    return runCommand(this.transport, (await this.locate(ref, 'exec', options.signal)).ref, argv, options);
  }

  async portForward(ref: InstanceRef, options: PortForwardOptions): Promise<PortForward> {
    const { verb = 'portforward' } = options;
    const found = await this.locate(ref, verb);
    if (!found.summary.tcp)
      throw new Error(`"${verb}" is not a TCP verb; the Template must list it in sluice.dev/tcp-verbs`);
    return forwardPort(this.transport, found.ref, verb, options);
  }

  /** Who offers the verb: the component that was named, else the instance itself, else its only component that does. */
  private async locate(
    ref: InstanceRef,
    verb: string,
    signal?: AbortSignal,
  ): Promise<{ ref: InstanceRef; summary: VerbSummary }> {
    const offers = offersIn(await this.describe(ref, { signal }));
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
    return { ref: { ...ref, component: first.component }, summary: first.summary };
  }
}

export interface Offer {
  readonly component: string | undefined;
  readonly verb: string;
  readonly summary: VerbSummary;
}

/** Every verb of an index, the instance's own first. */
export function offersIn(index: InstanceIndex): Offer[] {
  const offers = (component: string | undefined, verbs: InstanceIndex['verbs']): Offer[] =>
    Object.entries(verbs).map(([verb, summary]) => ({ component, verb, summary }));
  const ofComponents = Object.entries(index.components).flatMap(([name, { verbs }]) => offers(name, verbs));
  return [...offers(undefined, index.verbs), ...ofComponents];
}
