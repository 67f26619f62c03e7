// What is slow to make is kept outside the repository, beside the tools of .ci/run.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';

const TOOLS = process.env.SLUICE_CI_TOOLS ?? join(homedir(), '.cache/sluice-ci');
export const cachePath = (...names) => join(TOOLS, 'node', ...names);
/** Where stern and k9s are installed. */
export const VIEWERS = join(TOOLS, 'viewers');
export const viewerPath = (name) => join(VIEWERS, 'bin', name);
export const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');

/** Fills the folder `name` by calling `make`, unless it was made from the same `inputs`. Gives a key of those. */
export async function cached(name, inputs, make) {
  const key = sha256(JSON.stringify(inputs));
  const keyFile = cachePath(name, 'key');
  if (existsSync(keyFile) && readFileSync(keyFile, 'utf8') === key) return key;
  console.error(`Making ${cachePath(name)}, which later runs reuse`);
  // A build that was killed may have left /dev or /proc mounted in there.
  execFileSync('rm', ['-rf', '--one-file-system', cachePath(name)]);
  mkdirSync(cachePath(name), { recursive: true });
  await make(cachePath(name));
  writeFileSync(keyFile, key);
  return key;
}
