import { setTimeout as sleep } from 'node:timers/promises';
import { type Client, findOffer } from '../client/client.js';
import { isTransient } from '../client/errors.js';
import type { InstanceRef } from '../client/transport.js';
import { messageOf } from '../contract/refusal.js';
import type { InstanceIndex } from '../protocol/index-document.js';
import { oneLine, printAll, printError, printWarning } from './terminal.js';

const POLL_MS = 2000;
const MAX_LINE_BYTES = 64 * 1024;
const NEWLINE = Buffer.from('\n');

interface ReplicaLogOptions {
  readonly follow: boolean;
  read(ref: InstanceRef, prefix: string, passive: boolean): AsyncIterable<Buffer>;
  onSuspended(): void;
}

/** Prints every replica's log, each line after its replica's id. A follow also takes in replicas that come later. */
export async function printReplicaLogs(
  client: Client,
  ref: InstanceRef,
  { follow, read, onSuspended }: ReplicaLogOptions,
): Promise<void> {
  // Each log may be waiting for room.
  process.stdout.setMaxListeners(0);
  const print = (one: InstanceRef, passive = false): Promise<void> => {
    const prefix = prefixOf(one);
    return printAll(withPrefix(prefix, read(one, prefix, passive)));
  };
  const replicas = replicasIn(await indexOnceAwake(client, ref), ref);
  if (!replicas)
    throw new Error(`the gateway lists no replicas of ${ref.name}; it needs the direct transport for that`);
  let wasSuspended = false;
  const listAgain = async (): Promise<InstanceRef[] | undefined> => {
    const index = await client.describe(ref);
    if (index.state === 'suspended' && !wasSuspended) onSuspended();
    wasSuspended = index.state === 'suspended';
    return replicasIn(index, ref);
  };
  if (follow) return followAll(replicas, listAgain, print);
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
  print: (one: InstanceRef, passive: boolean) => Promise<void>,
): Promise<void> {
  // A log ends by itself only where the agent cannot follow.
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
          if (!state) printWarning(oneLine(prefixOf(one) + messageOf(error)));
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

function replicasIn(index: InstanceIndex, ref: InstanceRef): InstanceRef[] | undefined {
  const { component } = findOffer(index, ref, 'log');
  const ids = (component ? index.components[component] : index)?.replicas;
  return ids?.map((replica) => ({ ...ref, component, replica }));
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
      for (
        let end = rest.indexOf(NEWLINE);
        end >= 0 || rest.length > MAX_LINE_BYTES;
        end = rest.indexOf(NEWLINE)
      ) {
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
