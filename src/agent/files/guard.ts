import { type BigIntStats, lstatSync, readlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { isAgentsOwn } from '../../protocol/sync-format.js';
import { orElse } from '../or-else.js';
import { type Bytes, bufferOf, idOf } from './handle.js';
import { Problem } from './problems.js';

export const MAX_LINKS = 40;

export const agentsOwn = (): Problem => new Problem(403, "is the agent's own, and is never served");

/** What no call may touch: sync's records, temporary files, and the token file as it is found at this moment. */
export class Guard {
  /** Each directory and link on the way to the token, and the file. */
  private readonly way = new Set<string>();
  private file: string | undefined;
  /** The file's directory and name, which the next token takes. */
  private place: string | undefined;
  /** The kubelet prepares the next token beside `..data`, under a name that also starts with two dots. */
  private readonly secretVolumes = new Set<string>();

  /** `tokenFile` is absolute. */
  constructor(tokenFile: Bytes) {
    const names = tokenFile.split('/');
    let directory = '/';
    for (let links = 0; names.length > 0 && links <= MAX_LINKS; ) {
      const name = names.shift() as Bytes;
      const path = join(directory, name);
      const [parent, stats] = [statsAt(dirname(path)), statsAt(path)];
      if (parent) this.place = `${idOf(parent)}/${name}`;
      if (parent && name === '..data') this.secretVolumes.add(idOf(parent));
      if (!stats) return;
      this.way.add(idOf(stats));
      if (stats.isSymbolicLink()) {
        const target = orElse(() => readlinkSync(bufferOf(path), 'latin1'), name);
        if (target.startsWith('/')) directory = '/';
        names.unshift(...target.split('/'));
        links++;
      } else if (stats.isDirectory()) directory = path;
      else this.file = idOf(stats);
    }
  }

  /** `stats` are those of `name` in `directory`, if it exists. */
  hides(directory: BigIntStats, name: Bytes, stats?: BigIntStats): boolean {
    if (isAgentsOwn(name) || (stats && idOf(stats) === this.file)) return true;
    const id = idOf(directory);
    return `${id}/${name}` === this.place || (this.secretVolumes.has(id) && name.startsWith('..'));
  }

  checkChangeable(stats: BigIntStats | undefined): void {
    if (stats && this.way.has(idOf(stats)))
      throw new Problem(403, "leads to the agent's token file, so it cannot be changed");
  }
}

function statsAt(path: Bytes): BigIntStats | undefined {
  return orElse(() => lstatSync(bufferOf(path), { bigint: true }), undefined);
}
