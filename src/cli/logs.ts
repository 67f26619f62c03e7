import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '../client/client.js';
import { isTransient } from '../client/errors.js';
import { findOffer } from '../client/offers.js';
import type { InstanceRef } from '../client/rest-client.js';
import { messageOf } from '../contract/refusal.js';
import type { InstanceIndex } from '../protocol/index-document.js';
import { type ClientFlags, connect } from './connect.js';
import { oneLine, printAll, printError, printNotice, printWarning } from './terminal.js';

const POLL_MS = 2000;
const MAX_LINE_BYTES = 64 * 1024;
const NEWLINE = Buffer.from('\n');
const CANNOT_FOLLOW =
  'the workload ended the log: its agent cannot follow; run this again for newer lines, or use `sluice agent` in the workload';

interface LogFlags extends ClientFlags {
  readonly follow?: boolean;
  readonly tail?: number;
  readonly previous?: boolean;
  readonly allReplicas?: boolean;
}

export async function logs(target: string, flags: LogFlags): Promise<void> {
  const { client, ref } = await connect(target, flags);
  await (flags.allReplicas ? printReplicaLogs(client, ref, flags) : printAll(read(client, ref, flags)));
}

function read(client: Client, ref: InstanceRef, flags: LogFlags, passive = false): AsyncIterable<Buffer> {
  const warn = (message: string): void => printWarning(flags.allReplicas ? prefixOf(ref) + message : message);
  return client.logs(ref, {
    follow: flags.follow,
    tailLines: flags.tail,
    previous: flags.previous,
    passive,
    onSuspended: flags.allReplicas ? undefined : () => printSuspended(ref),
    onMissed: (_bytes, message) => warn(message),
    onCannotFollow: () => warn(CANNOT_FOLLOW),
    onWarning: warn,
  });
}

function printSuspended({ name }: InstanceRef): void {
  printNotice(`${name} is suspended; the log goes on when a call wakes it`);
}

/** Prints every replica's log, each line after its replica's id. A follow also takes in replicas that come later. */
async function printReplicaLogs(client: Client, ref: InstanceRef, flags: LogFlags): Promise<void> {
  // Each log may be waiting for room.
  process.stdout.setMaxListeners(0);
  const first = await indexOnceAwake(client, ref);
  const isOfPods = findOffer(first, ref, 'log', flags.previous).summary.pods;
  const print = (one: InstanceRef, isLate = false): Promise<void> => {
    // All that a new Pod has printed is new to the reader.
    const tail = isLate && isOfPods ? undefined : flags.tail;
    return printAll(withPrefix(prefixOf(one), read(client, one, { ...flags, tail }, isLate)));
  };
  const replicas = replicasIn(first, ref, flags);
  if (!replicas) {
    const cause = isOfPods ? '`sluice describe --check` says why' : 'it needs the direct transport for that';
    throw new Error(`the gateway lists no replicas of ${ref.name}; ${cause}`);
  }
  let wasSuspended = false;
  const listAgain = async (): Promise<InstanceRef[] | undefined> => {
    const index = await client.describe(ref);
    if (index.state === 'suspended' && !wasSuspended) printSuspended(ref);
    wasSuspended = index.state === 'suspended';
    return replicasIn(index, ref, flags);
  };
  if (flags.follow && !flags.previous) return followAll(replicas, listAgain, print);
  if (replicas.length === 0) throw new Error(`${ref.name} has no replica`);
  const fail = (one: InstanceRef, error: unknown): void => {
    printError(prefixOf(one) + messageOf(error));
    process.exitCode = 1;
  };
  await Promise.all(replicas.map((one) => print(one).catch((error: unknown) => fail(one, error))));
}

async function followAll(
  first: readonly InstanceRef[],
  list: () => Promise<InstanceRef[] | undefined>,
  print: (one: InstanceRef, isLate: boolean) => Promise<void>,
): Promise<void> {
  // A log ends by itself only where the agent cannot follow, or when its Pod is done.
  const states = new Map<string | undefined, 'following' | 'ended' | 'failed'>();
  let replicas = first;
  while (replicas.length === 0 || replicas.some(({ replica }) => states.get(replica) !== 'ended')) {
    for (const one of replicas) {
      const state = states.get(one.replica);
      if (state === 'following' || state === 'ended') continue;
      states.set(one.replica, 'following');
      print(one, replicas !== first).then(
        () => states.set(one.replica, 'ended'),
        (error: unknown) => {
          if (!state) printWarning(prefixOf(one) + messageOf(error));
          states.set(one.replica, 'failed');
        },
      );
    }
    await sleep(POLL_MS);
    replicas =
      (await list().catch((error: unknown) => (isTransient(error) ? [] : Promise.reject(error)))) ?? [];
  }
}

/** A suspended workload has no replicas to list, so a call for none of its log wakes it first. */
async function indexOnceAwake(client: Client, ref: InstanceRef): Promise<InstanceIndex> {
  const index = await client.describe(ref);
  if ((index.state ?? 'running') === 'running') return index;
  (await client.call(ref, 'log?tailLines=0')).destroy();
  return client.describe(ref);
}

function replicasIn(index: InstanceIndex, ref: InstanceRef, flags: LogFlags): InstanceRef[] | undefined {
  const { component, ref: found } = findOffer(index, ref, 'log', flags.previous);
  const ids = (component ? index.components[component] : index)?.replicas;
  return ids?.map((replica) => ({ ...found, replica }));
}

function prefixOf({ replica = '' }: InstanceRef): string {
  return `[${oneLine(replica)}] `;
}

/** Whole lines only, so that those of two logs never mix. One that grows too long is broken. */
async function* withPrefix(prefix: string, chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const start = Buffer.from(prefix);
  let rest: Buffer = Buffer.alloc(0);
  try {
    for await (const chunk of chunks) {
      rest = Buffer.concat([rest, chunk]);
      const parts: Buffer[] = [];
      while (rest.includes(NEWLINE) || rest.length > MAX_LINE_BYTES) {
        const end = rest.indexOf(NEWLINE);
        const line = end < 0 ? rest : rest.subarray(0, end);
        parts.push(start, line, NEWLINE);
        rest = rest.subarray(line.length + 1);
      }
      yield Buffer.concat(parts);
    }
  } finally {
    if (rest.length > 0) yield Buffer.concat([start, rest, NEWLINE]);
  }
}
