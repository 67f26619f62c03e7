import { tuneSmallHeap } from '../../support/heap.js';
import { type ClientFlags, connect } from '../connect.js';
import { targetOf } from './host.js';
import { Link } from './link.js';
import { findWorkload } from './workload.js';

/** For the last words of each call, which tell the agent to wait for no one. */
const GOODBYE_MS = 4000;

/** ssh's `ProxyCommand`: serves one connection on stdin and stdout, and lasts as long as that. */
export async function serveStdio(typed: string, words: readonly string[], given: ClientFlags): Promise<void> {
  if (words.length > 0) throw new Error('--stdio takes no command; give it to ssh');
  if (process.stdin.isTTY) throw new Error("--stdio is for ssh's ProxyCommand; see `sluice ssh-config`");
  const { target, flags } = targetOf(typed, given);
  tuneSmallHeap();
  const link = new Link();
  const [workload, { serve }] = await Promise.all([
    connect(target, flags).then(({ client, ref }) => findWorkload(client, ref, link)),
    import('./server.js'),
  ]);
  // A terminal sends these to ssh too, whose business they are: sftp goes on after Ctrl-C.
  for (const signal of ['SIGINT', 'SIGQUIT']) process.on(signal, () => {});
  // ssh sends SIGHUP at the end of every session, good or bad.
  for (const signal of ['SIGHUP', 'SIGTERM']) process.on(signal, () => link.close());
  await serve(link, workload);
  process.stdin.destroy();
  setTimeout(() => process.exit(), GOODBYE_MS).unref();
}
