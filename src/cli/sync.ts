import type { Client } from '../client/client.js';
import type { InstanceRef } from '../client/rest-client.js';
import type { SyncOptions, SyncRound } from '../client/sync/options.js';
import { type ClientFlags, connect } from './connect.js';
import { exitCodeOf, INTERRUPTED, runInWorkload } from './exec.js';
import { mib, ProgressLine } from './progress.js';
import { oneLine, printError, printNotice, printWarning } from './terminal.js';

export async function sync(
  directory: string,
  target: string,
  argv: string[],
  flags: ClientFlags & Pick<SyncOptions, 'watch' | 'restart' | 'force' | 'dryRun'>,
): Promise<void> {
  const interrupt = new AbortController();
  const { signal } = interrupt;
  const cancel = (): void => interrupt.abort();
  process.once('SIGINT', cancel).once('SIGTERM', cancel).once('SIGHUP', cancel);
  const progress = new ProgressLine();
  const onWarning = (message: string): void => {
    progress.clear();
    printWarning(message);
  };

  const runCommand = async (
    client: Client,
    ref: InstanceRef,
    { component, replica }: SyncRound,
  ): Promise<void> => {
    const synced = { ...ref, component, replica };
    const result = await runInWorkload({ client, ref: synced, argv, flags: {}, interrupted: signal });
    const code = exitCodeOf(result);
    if (code === 0 || signal.aborted) return;
    const failure = `the command ${result.state === 'timed_out' ? 'timed out' : `exited with ${code}`}`;
    if (flags.watch) return onWarning(failure);
    printError(failure);
    process.exitCode ||= code;
  };

  try {
    const { client, ref } = await connect(target, flags, signal);
    const rounds = await client.sync(ref, directory, {
      ...flags,
      signal,
      onWarning,
      onProgress: ({ sentBytes, totalBytes }) => {
        if (sentBytes !== totalBytes) progress.show(() => `Sent ${mib(sentBytes)} of ${mib(totalBytes)} MiB`);
      },
      onRound: async (round) => {
        progress.clear();
        if (flags.dryRun) return printDryRun(round);
        for (const path of round.deleted) printNotice(`deleted ${path}`);
        console.log(oneLine(summaryOf('Synced', round)));
        if (argv.length > 0) await runCommand(client, ref, round);
      },
    });
    if (!flags.watch && rounds.some(({ skipped }) => skipped.length > 0)) {
      printError('some files could not be sent; to go without them, list them in .sluiceignore');
      process.exitCode ||= 1;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    progress.clear();
  }
  if (signal.aborted && !flags.watch) process.exitCode = INTERRUPTED;
}

function summaryOf(verb: string, round: SyncRound): string {
  const { replica, replicaCount, changed, deleted, skipped, kept, refused, restarted } = round;
  const where = replicaCount > 1 ? ` replica ${replica}` : '';
  const rest = Object.entries({ kept, refused, skipped }).map(([name, { length }]) =>
    length > 0 ? `, ${length} ${name}` : '',
  );
  return `${verb}${where}: ${changed.length} changed, ${deleted.length} deleted${rest.join('')}${restarted ? ', restarted' : ''}`;
}

function printDryRun(round: SyncRound): void {
  for (const [action, paths] of Object.entries({
    write: round.changed,
    delete: round.deleted,
    keep: round.kept,
  }))
    for (const path of paths) console.log(oneLine(`would ${action} ${path}`));
  console.log(oneLine(summaryOf('Would sync', round)));
}
