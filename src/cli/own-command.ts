import { realpathSync } from 'node:fs';
import { delimiter, isAbsolute, join } from 'node:path';

/** What another program's config should run to start this one. */
export function ownCommand(): string[] {
  const program = realpathSync(process.argv[1] ?? '');
  // A bare name outlasts an upgrade of Node or of Sluice, which moves the files.
  return isOnPath(program) ? ['sluice'] : [process.execPath, program];
}

function isOnPath(program: string): boolean {
  // npx and npm's scripts add folders that the other program will not have.
  const folders = (process.env.PATH ?? '').split(delimiter).filter((path) => !path.includes('node_modules'));
  return folders.filter(isAbsolute).some((folder) => {
    try {
      return realpathSync(join(folder, 'sluice')) === program;
    } catch {
      return false;
    }
  });
}
