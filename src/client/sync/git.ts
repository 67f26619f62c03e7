import { execFile } from 'node:child_process';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';

const TIMEOUT_MS = 60_000;
const MAX_OUTPUT_BYTES = 256 * 1024 * 1024;
/** A repository's config can name programs for git to run. */
const NO_PROGRAMS = ['--no-pager', '-c', 'core.fsmonitor=', '-c', 'core.hooksPath=/dev/null'];
/** Fetching a partial clone's objects would run its transport. The messages are read, so they must be English. */
const ENVIRONMENT = { GIT_NO_LAZY_FETCH: '1', GIT_ALLOW_PROTOCOL: '', GIT_OPTIONAL_LOCKS: '0', LC_ALL: 'C' };

/** On these systems, git and the disk may spell one name in two ways. */
const keyOf = ['darwin', 'win32'].includes(process.platform)
  ? (path: string): string => path.normalize().toLowerCase()
  : (path: string): string => path;

/** What git lists in one directory of a repository: the tracked files, and the others that it does not ignore. */
export class GitListing {
  private readonly tracked = new Map<string, boolean>();
  private readonly directories = new Set<string>();

  private constructor(
    /** The repository's top. */
    readonly top: string,
    /** The ignore files that are not in the tree. Later ones win. They need not exist. */
    readonly excludeFiles: readonly string[],
  ) {}

  /** Gives nothing outside a repository. `prefix` goes before each path. */
  static async read(directory: string, prefix: string): Promise<GitListing | undefined> {
    const [places, globalFile, files] = await Promise.all([
      git(directory, 'rev-parse', '--show-cdup', '--git-path', 'info/exclude'),
      git(directory, 'config', '--path', '--default=', '--get', 'core.excludesFile'),
      git(directory, 'ls-files', '-z', '-t', '--cached', '--others', '--exclude-standard'),
    ]);
    if (places === undefined || files === undefined) return undefined;
    const [up = '', exclude = ''] = places.split('\n');
    const top = resolve(directory, up);
    const usual = join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'git/ignore');
    const listing = new GitListing(top, [
      resolve(top, globalFile?.trim() || usual),
      resolve(directory, exclude),
    ]);
    for (const line of files.split('\0'))
      if (line) listing.add(keyOf(prefix + line.slice(2).replace(/\/$/, '')), line[0] !== '?');
    return listing;
  }

  /** A submodule, or another repository inside this one, is listed as a file is. */
  lists(path: string): boolean {
    return this.tracked.has(keyOf(path));
  }

  tracks(path: string): boolean {
    return this.tracked.get(keyOf(path)) === true;
  }

  listsBelow(directory: string): boolean {
    return this.directories.has(keyOf(directory));
  }

  private add(path: string, isTracked: boolean): void {
    this.tracked.set(path, isTracked);
    for (
      let parent = dirname(path);
      parent !== '.' && !this.directories.has(parent);
      parent = dirname(parent)
    )
      this.directories.add(parent);
  }
}

/** Any failure is an error, since a guess could send a secret. */
function git(directory: string, ...args: string[]): Promise<string | undefined> {
  // In a hook, such variables as GIT_DIR point at the hook's repository.
  const inherited = Object.entries(process.env).filter(([name]) => !/^GIT_(?!CONFIG_)/.test(name));
  const env = { ...Object.fromEntries(inherited), ...ENVIRONMENT };
  const options = { env, timeout: TIMEOUT_MS, maxBuffer: MAX_OUTPUT_BYTES };
  return new Promise((succeed, fail) => {
    execFile('git', [...NO_PROGRAMS, '-C', directory, ...args], options, (error, stdout, stderr) => {
      if (!error) return succeed(stdout);
      if (stderr.startsWith('fatal: not a git repository (or any')) return succeed(undefined);
      const cause =
        error.code === 'ENOENT' ? 'git is not on PATH; install it' : stderr.trim() || error.message;
      fail(new Error(`only git can tell which files of ${directory} to send: ${cause}`));
    });
  });
}
