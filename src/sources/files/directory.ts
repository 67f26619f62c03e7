import { statSync } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { join, sep } from 'node:path';
import { setImmediate } from 'node:timers/promises';

const MANIFEST = /\.(?:ya?ml|json)$/i;
const STATS_PER_TURN = 200;

/** Skips hidden names: editors' swap files, and the `..data` copy in a mounted ConfigMap. */
export async function manifestFiles(directory: string): Promise<string[]> {
  const names = await readdir(directory, { recursive: true }).catch((error: NodeJS.ErrnoException) => {
    throw new Error(
      `files.directory: ${directory} cannot be read (${error.code}); point it at the manifests`,
    );
  });
  return names
    .filter((name) => MANIFEST.test(name) && !name.split(sep).some((part) => part.startsWith('.')))
    .sort()
    .map((name) => join(directory, name));
}

/** A text that changes when any of the files does. Polling also works where watching does not, as on NFS. */
export async function fingerprint(files: readonly string[]): Promise<string> {
  const parts: string[] = [];
  for (const file of files) {
    // With thousands of token files, short synchronous bursts cost a fraction of the thread pool's round trips.
    if (parts.length % STATS_PER_TURN === 0) await setImmediate();
    parts.push(`${file} ${versionOf(file)}`);
  }
  return parts.join('\n');
}

function versionOf(file: string): string {
  try {
    const { ino, size, ctimeMs } = statSync(file);
    return `${ino} ${size} ${ctimeMs}`;
  } catch (error) {
    return `${(error as NodeJS.ErrnoException).code}`;
  }
}
