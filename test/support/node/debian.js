import { execFileSync } from 'node:child_process';
import { findProgram, run } from '../processes.js';

/** Runs a step of a build, and gives what it printed. What it mounts is gone when it ends. */
export async function build(program, args, options) {
  const command = ['--mount', findProgram(program), ...args];
  const { code, stdout, stderr } = await run(findProgram('unshare'), command, options);
  if (code !== 0) throw new Error(`${program} ${args.join(' ')} failed:\n${stdout}${stderr}`);
  return stdout.trim();
}

/** The Debian mirror that this machine's apt uses. */
function mirror() {
  const args = ['indextargets', '--format', '$(REPO_URI)', 'Label: Debian'];
  const [url] = execFileSync('apt-get', args, { encoding: 'utf8' }).split('\n');
  if (!url) throw new Error('apt knows no Debian mirror. On Debian, run: apt-get update');
  return url;
}

/** Installs a small Debian with `packages` into `target`, which is a folder or a tar file. */
export const installDebian = (target, packages) =>
  build('mmdebstrap', [
    '--variant=apt',
    `--include=${packages}`,
    '--dpkgopt=force-unsafe-io',
    'bookworm',
    target,
    `deb ${mirror()} bookworm main`,
  ]);
