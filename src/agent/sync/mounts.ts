import { readFileSync, realpathSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { orElse } from '../or-else.js';

/** What is mounted below the working directory. Paths are relative to it, and `.` is its own volume. */
export class Mounts {
  readonly volumes = new Set(['.']);
  /** Mounted singly, as by `subPath`. No rename can replace one. */
  readonly files = new Set<string>();
  private readonly isRootOnVolume: boolean;

  constructor(readonly root: string) {
    const points = mountPoints();
    // Outside a Pod, a mount above the directory is only one of the machine's disks.
    const isInPod = Boolean(process.env.KUBERNETES_SERVICE_HOST);
    this.isRootOnVolume = points.some((point) => point === root || (isInPod && root.startsWith(`${point}/`)));
    for (const point of points) {
      if (!point.startsWith(`${root}/`)) continue;
      try {
        if (realpathSync(point) === point)
          (statSync(point).isDirectory() ? this.volumes : this.files).add(point.slice(root.length + 1));
      } catch {
        // A later mount hides it.
      }
    }
  }

  /** The volume whose directories list `path`. */
  volumeOf(path: string): string {
    if (this.volumes.size === 1) return '.';
    const parent = dirname(path);
    return this.volumes.has(parent) ? parent : this.volumeOf(parent);
  }

  /** Such a file can outlive the Pod, and no image could give it back. */
  isOnVolume(path: string): boolean {
    return this.isRootOnVolume || this.files.has(path) || this.volumeOf(path) !== '.';
  }

  /** Where to prepare a file, since a rename cannot cross from one mount to another. */
  stagingFor(path: string): string {
    return join(this.root, this.volumeOf(path));
  }

  /** A mount at `path` or below it. */
  within(path: string): string | undefined {
    return [...this.volumes, ...this.files].find((mount) => `${mount}/`.startsWith(`${path}/`));
  }
}

/** Device numbers would not do: a bind mount has that of its source. */
function mountPoints(): string[] {
  return orElse(() => readFileSync('/proc/self/mountinfo', 'utf8'), '')
    .split('\n')
    .flatMap((line) => line.split(' ')[4] ?? [])
    .map((point) => point.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number(`0o${octal}`))));
}
