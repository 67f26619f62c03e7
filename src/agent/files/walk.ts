import { mkdirSync, readlinkSync, realpathSync } from 'node:fs';
import { isAgentsOwn } from '../../protocol/sync-format.js';
import { orElse } from '../or-else.js';
import { agentsOwn, type Guard, MAX_LINKS } from './guard.js';
import { type Bytes, bufferOf, HAS_DESCRIPTORS, Handle } from './handle.js';
import { missing, Problem } from './problems.js';

/** Each level holds a descriptor. */
export const MAX_LEVELS = 256;

export class BelowFile extends Problem {
  constructor() {
    super(409, 'lies below a file');
  }
}

/** Where a path has led, inside the working directory. */
export class Place {
  constructor(
    /** The nearest directory above it that exists. The working directory has itself. */
    public directory: Handle,
    /** From the working directory, with no link on the way. */
    readonly names: readonly Bytes[],
    /** Absent if nothing is there. */
    readonly found: Handle | undefined,
    /** The directories that are missing between `directory` and it. */
    private readonly absent: Bytes[],
    readonly guard: Guard,
  ) {}

  get existing(): Handle {
    if (!this.found) throw missing();
    return this.found;
  }

  /** For system calls that act on the name itself, and follow no link there. */
  get entry(): Buffer {
    const name = this.names.at(-1);
    if (name === undefined) throw new Problem(409, 'is the working directory itself');
    if (this.absent.length > 0) throw new Problem(404, 'lies in a directory that does not exist');
    return this.directory.at(name);
  }

  get path(): string {
    return bufferOf(this.names.join('/')).toString();
  }

  makeParents(): void {
    for (const name of this.absent.splice(0)) {
      const parent = this.directory;
      try {
        mkdirSync(parent.at(name));
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
      }
      const made = parent.child(name);
      if (!made) throw missing();
      this.directory = made;
      parent.close();
      if (!made.stats.isDirectory()) throw new BelowFile();
    }
  }

  close(): void {
    this.directory.close();
    this.found?.close();
  }
}

/**
 * Goes from `root` one name at a time, each in the directory that it holds open. The kernel is never left to follow
 * a link or a `..`, so nothing that is swapped meanwhile can lead it out. `path` has no `..`.
 */
export function walk(root: Bytes, path: readonly Bytes[], followsLast: boolean, guard: Guard): Place {
  const handles = [openRoot(root)];
  const names: Bytes[] = [];
  const own = [...path];
  /** What is left of the links' targets. It comes before the rest of `own`. */
  let linked: Bytes[] = [];
  const goUp = (levels: number): void => {
    names.length -= levels;
    for (const handle of handles.splice(names.length + 1)) handle.close();
  };
  try {
    for (let links = 0; linked.length + own.length > 0; ) {
      const name = (linked.shift() ?? own.shift()) as Bytes;
      const directory = handles.at(-1) as Handle;
      if (!directory.stats.isDirectory()) throw new BelowFile();
      if (name === '..') {
        if (names.length > 0) goUp(1);
        else linked = wayBack(root, `${root}/..`, linked);
        continue;
      }
      const child = directory.child(name);
      if (child) {
        handles.push(child);
        names.push(name);
      }
      if (guard.hides(directory.stats, name, child?.stats)) throw agentsOwn();
      if (!child) {
        const rest = [name, ...linked, ...own];
        if (rest.includes('..')) throw missing();
        if (rest.slice(1).some((each) => isAgentsOwn(each))) throw agentsOwn();
        return new Place(handles.pop() as Handle, [...names, ...rest], undefined, rest.slice(0, -1), guard);
      }
      if (names.length > MAX_LEVELS) throw new Problem(409, 'lies too deep');
      if (!child.stats.isSymbolicLink() || (!followsLast && own.length === 0)) continue;

      if (++links > MAX_LINKS) throw new Problem(409, 'goes through too many links');
      const target = readlinkSync(directory.at(name), 'latin1');
      linked = [...namesIn(target), ...linked];
      goUp(target.startsWith('/') ? names.length : 1);
      if (target.startsWith('/')) linked = wayBack(root, '', linked);
    }
    const found = handles.pop() as Handle;
    return new Place(handles.pop() ?? found, names, found, [], guard);
  } finally {
    for (const handle of handles) handle.close();
  }
}

export const namesIn = (path: Bytes): Bytes[] =>
  path.split('/').filter((name) => name !== '' && name !== '.');

function openRoot(root: Bytes): Handle {
  const handle = Handle.open(bufferOf(root));
  const real = HAS_DESCRIPTORS && handle ? orElse(() => readlinkSync(handle.path, 'latin1'), '') : root;
  if (handle?.stats.isDirectory() && real === root) return handle;
  handle?.close();
  throw new Problem(409, 'cannot be reached: the working directory has moved, or /proc is not mounted');
}

/** For a link that goes by way of `outside`: the names from where it enters `root`. They are walked like any others. */
function wayBack(root: Bytes, outside: Bytes, names: readonly Bytes[]): Bytes[] {
  let reached = outside;
  for (const [index, name] of names.slice(0, MAX_LEVELS).entries()) {
    reached = orElse(() => realpathSync.native(bufferOf(`${reached}/${name}`), 'latin1'), '');
    if (reached === '') break;
    if (`${reached}/`.startsWith(`${root}/`))
      return [...namesIn(reached.slice(root.length)), ...names.slice(index + 1)];
  }
  throw new Problem(403, 'goes through a link that leaves the working directory');
}
