import { existsSync, realpathSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { GitListing } from './git.js';
import { IgnoreRules } from './ignore-rules.js';

export const IGNORE_FILES = ['.gitignore', '.sluiceignore'];

interface Parts {
  /** Where the rules' paths start: the top of the repository, or the synced directory outside one. */
  readonly top: string;
  /** From there to the synced directory. */
  readonly prefix: string;
  readonly git: IgnoreRules;
  readonly sluice: IgnoreRules;
  readonly listing?: GitListing | undefined;
  /** In a repository inside another, the outer one's rules hold for untracked files too. */
  readonly isNested?: boolean;
  /** Whether `.sluiceignore` has re-included this directory, or one above it. */
  readonly isReincluded?: boolean;
}

/**
 * Which entries of one directory are sent. In a repository, git says which. Its patterns are read here as
 * well, for what it does not list: directories to watch, files that are gone, and what is re-included.
 * Paths start at the synced directory.
 */
export class Selection {
  private readonly all: IgnoreRules;

  private constructor(private readonly parts: Parts) {
    this.all = parts.git.and(parts.sluice);
  }

  /** The rules that reach `root` from above. */
  static async above(root: string): Promise<Selection> {
    const real = realpathSync(root);
    const none = new IgnoreRules();
    const listing = hasGitAbove(real) ? await GitListing.read(real, '') : undefined;
    if (!listing) return new Selection({ top: real, prefix: '', git: none, sluice: none });
    const { top } = listing;
    let [git, sluice, prefix, isReincluded] = [excludesOf(listing, ''), none, '', false];
    for (const name of relative(top, real).split(sep).filter(Boolean)) {
      git = git.and(IgnoreRules.read(join(top, prefix, '.gitignore'), prefix));
      sluice = sluice.and(IgnoreRules.read(join(top, prefix, '.sluiceignore'), prefix));
      prefix += `${name}/`;
      isReincluded ||= sluice.reincludes(prefix);
      // To name a directory is to ask for it, though a sync of its parent leaves it out.
      if (sluice.ignores(prefix)) sluice = sluice.and(IgnoreRules.entering(prefix));
    }
    return new Selection({ top, prefix, git, sluice, listing, isReincluded });
  }

  /** Whether the patterns leave out the synced directory itself. */
  get ignoresRoot(): boolean {
    return this.parts.prefix !== '' && this.all.ignores(this.parts.prefix);
  }

  /** The selection inside `directory`, which is empty or ends in a slash, and holds `names`. */
  async inside(directory: string, names: readonly string[]): Promise<Selection> {
    const { top, prefix, listing } = this.parts;
    const base = prefix + directory;
    let { parts } = this;
    if (directory && !parts.isReincluded && parts.sluice.reincludes(base))
      parts = { ...parts, isReincluded: true };
    if (directory && names.includes('.git') && (listing?.lists(directory.slice(0, -1)) ?? true)) {
      const inner = await GitListing.read(join(top, base), directory);
      if (inner)
        parts = { ...parts, listing: inner, isNested: true, git: parts.git.and(excludesOf(inner, base)) };
    }
    const read = (name: string): IgnoreRules => IgnoreRules.read(join(top, base, name), base);
    if (names.includes('.gitignore')) parts = { ...parts, git: parts.git.and(read('.gitignore')) };
    if (names.includes('.sluiceignore'))
      parts = { ...parts, sluice: parts.sluice.and(read('.sluiceignore')) };
    return parts === this.parts ? this : new Selection(parts);
  }

  sends(path: string): boolean {
    const { prefix, listing, sluice, isNested, isReincluded } = this.parts;
    if (listing?.lists(path) && !isNested) return !sluice.ignores(prefix + path);
    if (listing && !listing.lists(path) && !isReincluded && !sluice.reincludes(prefix + path)) return false;
    return this.wouldSend(path);
  }

  /** For a file that is not there. */
  wouldSend(path: string): boolean {
    const { prefix, listing, sluice } = this.parts;
    return !(listing?.tracks(path) ? sluice : this.all).ignores(prefix + path);
  }

  enters(path: string): boolean {
    const { prefix, listing, sluice } = this.parts;
    const isListed = listing?.listsBelow(path) || listing?.lists(path);
    return !(isListed ? sluice : this.all).ignores(`${prefix}${path}/`);
  }
}

function excludesOf({ excludeFiles }: GitListing, directory: string): IgnoreRules {
  return excludeFiles.reduce(
    (rules, file) => rules.and(IgnoreRules.read(file, directory)),
    new IgnoreRules(),
  );
}

function hasGitAbove(directory: string): boolean {
  const parent = dirname(directory);
  return existsSync(join(directory, '.git')) || (parent !== directory && hasGitAbove(parent));
}
