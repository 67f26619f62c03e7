import { readFileSync } from 'node:fs';
import ignore from 'ignore';

/**
 * The patterns that hold in one directory: those of its own ignore file, and of those above it.
 * A directory's path ends in a slash.
 */
export class IgnoreRules {
  private readonly matcher = ignore({ ignorecase: false, allowRelativePaths: true });

  constructor(private readonly patterns: readonly string[] = []) {
    this.matcher.add(patterns);
  }

  ignores(path: string): boolean {
    return this.patterns.length > 0 && this.matcher.ignores(path);
  }

  /** Whether the last pattern that matches is one with a `!`. */
  reincludes(path: string): boolean {
    return this.patterns.length > 0 && this.matcher.test(path).unignored;
  }

  /** These rules, and others that win over them. */
  and({ patterns }: IgnoreRules): IgnoreRules {
    return patterns.length === 0 ? this : new IgnoreRules([...this.patterns, ...patterns]);
  }

  /** The rules of an ignore file that holds in `directory`. One that is not there has none. */
  static read(file: string, directory: string): IgnoreRules {
    try {
      const lines = new TextDecoder().decode(readFileSync(file)).split(/\r?\n/);
      const patterns = lines.filter((line) => line.trim() && !line.startsWith('#'));
      return new IgnoreRules(patterns.map((line) => fromRoot(directory, line)));
    } catch (error) {
      if (['ENOENT', 'ENOTDIR', 'EISDIR'].includes((error as NodeJS.ErrnoException).code ?? ''))
        return new IgnoreRules();
      throw error;
    }
  }

  /** The rule that takes back one directory. */
  static entering(directory: string): IgnoreRules {
    return new IgnoreRules([`!/${escaped(directory)}`]);
  }
}

const escaped = (directory: string): string => directory.replace(/[\\*[\]]/g, '\\$&');

/** One list for all levels lets a nested file take back a directory that an outer one ignores, as git does. */
function fromRoot(directory: string, line: string): string {
  if (!directory) return line;
  const negation = line.startsWith('!') ? '!' : '';
  const pattern = line.slice(negation.length);
  const isAnchored = pattern.trimEnd().slice(0, -1).includes('/');
  return `${negation}/${escaped(directory)}${isAnchored ? pattern.replace(/^\//, '') : `**/${pattern}`}`;
}
