import type { InstanceRef } from '../client/transport.js';
import { type ClientFlags, connect } from './connect.js';
import { printReplicaLogs } from './replica-logs.js';
import { oneLine, printAll, printNotice, printWarning } from './terminal.js';

const CANNOT_FOLLOW =
  "the workload ended the log: its agent cannot follow, as Faros' cannot; run this again for newer lines, or use `sluice agent` in the workload";

interface LogFlags extends ClientFlags {
  readonly follow?: boolean;
  readonly tail?: number;
  readonly allReplicas?: boolean;
}

export async function logs(target: string, flags: LogFlags): Promise<void> {
  const { client, ref } = connect(target, flags);
  const { follow = false, tail: tailLines } = flags;
  const onSuspended = (): void =>
    printNotice(`${ref.name} is suspended; the log goes on when a call wakes it`);
  const read = (from: InstanceRef, prefix: string, passive = false): AsyncIterable<Buffer> => {
    const warn = (message: string): void => printWarning(oneLine(prefix + message));
    return client.logs(from, {
      follow,
      tailLines,
      passive,
      onSuspended: flags.allReplicas ? undefined : onSuspended,
      onMissed: (bytes) =>
        warn(
          bytes
            ? `${bytes} bytes of the log were missed`
            : 'the agent has restarted; lines may have been missed',
        ),
      onCannotFollow: () => warn(CANNOT_FOLLOW),
      onWarning: warn,
    });
  };
  await (flags.allReplicas
    ? printReplicaLogs(client, ref, { follow, read, onSuspended })
    : printAll(read(ref, '')));
}
