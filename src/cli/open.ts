import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { type ClientFlags, callObject } from './connect.js';
import { printWarning } from './terminal.js';

/** An opener that fails does so at once. One that starts a browser may last as long as the browser does. */
const OPENER_WAIT_MS = 2000;

interface OpenFlags extends ClientFlags {
  readonly verb?: string;
  readonly path?: string;
  /** In seconds. */
  readonly share?: number;
  readonly print?: boolean;
}

export async function open(target: string, flags: OpenFlags): Promise<void> {
  const { verb, path, share, print } = flags;
  const { url, origin } = await callObject(target, { ...flags, route: 'apiserver' }, (client, ref) =>
    client.previewLink(ref, { verb, path, shareSeconds: share }),
  );
  const isOpen = !print && (await openInBrowser(url).catch(() => false));
  if (!print && !isOpen) printWarning('no browser could be started; open this link yourself');
  // A share link is made to be passed on.
  console.log(isOpen && !share ? `Opened ${origin} in your browser` : url);
}

async function openInBrowser(url: string): Promise<boolean> {
  const opener = await (await import('open')).default(url);
  opener.ref();
  if (opener.exitCode === null)
    await Promise.race([once(opener, 'exit'), sleep(OPENER_WAIT_MS, null, { ref: false })]);
  opener.unref();
  return !opener.exitCode && !opener.signalCode;
}
