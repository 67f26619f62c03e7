import { checkNotHome } from '../client/files/calls.js';
import type { CopyOptions, CopyProgress } from '../client/files/options.js';
import { tuneHeap } from '../support/heap.js';
import { type ClientFlags, connect } from './connect.js';
import { INTERRUPTED } from './exec.js';
import { mib, ProgressLine } from './progress.js';
import { printWarning } from './terminal.js';

/** `[RESOURCE/]NAME:PATH`. A local path that would look so can start with `./`. */
const REMOTE = /^((?:[a-z0-9][-\w.]*\/)?[a-z0-9][-\w.]*):(.*)$/is;
const DRIVE = /^[a-z]:/i;

export async function cp(source: string, destination: string, flags: ClientFlags): Promise<void> {
  const [from, to] = [remoteIn(source), remoteIn(destination)];
  const remote = from ?? to;
  if (!remote || (from && to))
    throw new Error('exactly one side must be NAME:PATH; start a local path that has a colon with ./');
  if (!source || !destination) throw new Error('the local path is empty');
  checkNotHome(remote.path);

  tuneHeap();
  const interrupt = new AbortController();
  const { signal } = interrupt;
  const cancel = (): void => interrupt.abort();
  process.once('SIGINT', cancel).once('SIGTERM', cancel).once('SIGHUP', cancel);
  const progress = new ProgressLine();
  const options: CopyOptions = {
    signal,
    onProgress: (copied) => progress.show(() => lineOf(copied)),
    onWarning(message) {
      progress.clear();
      printWarning(message);
    },
  };
  try {
    const { client, ref } = await connect(remote.name, flags, signal);
    const files = client.files(ref);
    if (from) await files.download(remote.path, destination, options);
    else await files.upload(source, remote.path, options);
  } catch (error) {
    if (!signal.aborted) throw error;
    process.exitCode = INTERRUPTED;
  } finally {
    progress.clear();
  }
}

function remoteIn(argument: string): { name: string; path: string } | undefined {
  if (process.platform === 'win32' && DRIVE.test(argument)) return undefined;
  const [, name, path] = REMOTE.exec(argument) ?? [];
  return name === undefined ? undefined : { name, path: path || '.' };
}

function lineOf({ copiedBytes, totalBytes, copiedFiles }: CopyProgress): string {
  return totalBytes === undefined
    ? `Copied ${mib(copiedBytes)} MiB in ${copiedFiles} files`
    : `Copied ${mib(copiedBytes)} of ${mib(totalBytes)} MiB`;
}
