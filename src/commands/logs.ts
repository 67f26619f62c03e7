import { type ClientFlags, connect } from './connect.js';
import { printAll, printWarning } from './terminal.js';

export async function logs(
  target: string,
  flags: ClientFlags & { follow?: boolean; tail?: number },
): Promise<void> {
  const { client, ref } = connect(target, flags);
  const onMissed = (bytes: number | undefined): void =>
    printWarning(
      bytes ? `${bytes} bytes of the log were missed` : 'the agent has restarted; lines may have been missed',
    );
  await printAll(client.logs(ref, { follow: flags.follow, tailLines: flags.tail, onMissed }));
}
