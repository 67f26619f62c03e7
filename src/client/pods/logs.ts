import type { IncomingMessage } from 'node:http';
import type { InstanceIndex } from '../../protocol/index-document.js';
import { clock } from '../../support/clock.js';
import { hasStatus, isTransient, notRunningIn, SluiceError } from '../errors.js';
import { chunksOf, FIRST_RETRY_MS, GIVE_UP_MS, type LogOptions, MAX_RETRY_MS } from '../logs.js';
import { type InstanceRef, PASSIVE, type RestClient, warningsIn } from '../rest-client.js';
import { ContainerLog, type Following, type LogQuery } from './container-log.js';
import { LogOutput } from './log-position.js';

const INDEX_TIMEOUT_MS = 30_000;

/** The log that Kubernetes keeps of a container. */
export async function* readPodLogs(
  gateway: RestClient,
  ref: InstanceRef,
  index: InstanceIndex,
  options: LogOptions,
): AsyncGenerator<Buffer> {
  const { follow, previous, tailLines } = options;
  const reader = new PodLogs(gateway, ref, index, options);
  if (follow && !previous) yield* reader.follow();
  else yield* chunksOf(await reader.request(ref, { tailLines, previous: previous || undefined }));
}

/** Follows one Pod at a time, and goes on to the next when that one is gone. */
class PodLogs implements Following {
  readonly output = new LogOutput();
  private log: ContainerLog;
  private hasAnswer = false;
  private isGone = false;
  private isSuspended = false;
  private lastWarning: string | undefined;
  /** Those whose logs have been given, and that may still be listed. */
  private done: (string | undefined)[] = [];

  constructor(
    private readonly gateway: RestClient,
    private readonly ref: InstanceRef,
    private readonly firstIndex: InstanceIndex,
    private readonly options: LogOptions,
  ) {
    this.log = new ContainerLog(this, ref.replica, ref.container, options.tailLines);
  }

  async request(
    { replica, container }: Pick<InstanceRef, 'replica' | 'container'>,
    query: LogQuery,
  ): Promise<IncomingMessage> {
    const { passive, signal } = this.options;
    const given = Object.entries(query).filter(([, value]) => value !== undefined);
    const search = new URLSearchParams(given.map(([name, value]): [string, string] => [name, `${value}`]));
    const path = given.length > 0 ? `log?${search}` : 'log';
    const headers = passive || this.hasAnswer ? PASSIVE : {};
    const response = await this.gateway.request({ ...this.ref, replica, container }, path, {
      headers,
      signal,
    });
    this.hasAnswer = true;
    this.isSuspended = false;
    if (!replica) for (const warning of warningsIn(response.headers)) this.warn(warning);
    return response;
  }

  onMissed(cause: string): void {
    this.options.onMissed?.(undefined, cause);
  }

  async *follow(): AsyncGenerator<Buffer> {
    const { signal } = this.options;
    let failingSince: number | undefined;
    for (let delay = FIRST_RETRY_MS; ; delay = Math.min(delay * 2, MAX_RETRY_MS)) {
      try {
        const index = this.hasAnswer ? await this.readIndex() : this.firstIndex;
        if (!index || !this.choosePod(index)) return;
        for await (const text of this.log.read(index)) {
          delay = FIRST_RETRY_MS;
          failingSince = undefined;
          yield text;
        }
        failingSince = undefined;
      } catch (error) {
        signal?.throwIfAborted();
        this.log.quietEnds = 0;
        if (this.isWaitingForWake(error)) failingSince = undefined;
        else {
          failingSince ??= clock.now();
          if (!this.hasAnswer || !this.mayGoOn(error) || clock.now() - failingSince > GIVE_UP_MS) throw error;
        }
      }
      await clock.sleep(delay, { signal });
    }
  }

  /** Undefined if the object has gone after its log ended, as a Job with a time to live does. */
  private async readIndex(): Promise<InstanceIndex | undefined> {
    const options = { headers: PASSIVE, signal: this.options.signal, timeoutMs: INDEX_TIMEOUT_MS };
    try {
      return await this.gateway.json<InstanceIndex>({ ...this.ref, replica: undefined }, '', options);
    } catch (error) {
      if (this.log.hasEnded && hasStatus(error, 404) && error.step === 'authorize') return undefined;
      throw error;
    }
  }

  /** Gives whether there is more to follow. Throws while the next Pod has yet to come. */
  private choosePod({ pods = [], state }: InstanceIndex): boolean {
    const { log, ref } = this;
    const isOver = log.isFinished || this.isGone;
    if (ref.replica !== undefined || !this.hasAnswer) return !isOver;
    if (log.hasBegun && !isOver) return true;

    this.done = this.done.filter((id) => pods.some(({ replica }) => replica === id));
    if (log.hasBegun && !this.done.includes(log.replica)) this.done.push(log.replica);
    const next = pods.find((pod) => pod.default && !this.done.includes(pod.replica));
    if (!next && log.isFinished) return false;
    if (!next) throw new NoPod(ref.name, state);

    if (log.hasBegun && !log.hasEnded) this.onMissed('the Pod is gone; its last lines may have been missed');
    if (next.replica !== log.replica) this.warn(`going on with the log of Pod "${next.name}"`);
    // All that a new Pod has printed is new to the reader.
    const wasThere = this.firstIndex.pods?.some(({ replica }) => replica === next.replica);
    this.log = new ContainerLog(
      this,
      next.replica,
      ref.container,
      wasThere ? this.options.tailLines : undefined,
    );
    this.isGone = false;
    return true;
  }

  private isWaitingForWake(error: unknown): boolean {
    const state = error instanceof NoPod ? error.state : notRunningIn(error);
    if (state === 'suspended' && !this.isSuspended) this.options.onSuspended?.();
    this.isSuspended ||= state === 'suspended';
    return state === 'suspended' || state === 'waking';
  }

  private mayGoOn(error: unknown): boolean {
    if (hasStatus(error, 404) && error.step === 'confine') {
      this.isGone = true;
      return this.ref.replica === undefined || this.log.hasEnded;
    }
    if (!hasStatus(error, 400) || error.step === 'contract') return isTransient(error);
    // The container is waiting to start.
    this.warn(error.message);
    return true;
  }

  private warn(message: string): void {
    if (message !== this.lastWarning) this.options.onWarning?.(message);
    this.lastWarning = message;
  }
}

/** With no status, it is tried again as a failed connection is. */
class NoPod extends SluiceError {
  constructor(
    name: string,
    readonly state: InstanceIndex['state'],
  ) {
    super(`${name} has no Pod any more`);
  }
}
