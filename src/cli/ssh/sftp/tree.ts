import { posix } from 'node:path';
import type { RemoteFiles } from '../../../client/files/remote-files.js';
import type { FileInfo } from '../../../protocol/files.js';
import { isMangled } from '../link.js';
import { type Changes, modeAndTimeOf, newModeOf } from './attributes.js';
import { isMissing, SftpError, STATUS } from './status.js';
import { Upload } from './upload.js';

/** draft-ietf-secsh-filexfer-02, section 6.3. */
export const OPEN = { write: 2, append: 4, create: 8, truncate: 16, exclusive: 32 } as const;

const MAX_LINKS = 40;

/** The working directory, with the paths and the rules of SFTP. */
export class Tree {
  private knownRoot: string | undefined;

  constructor(
    readonly files: RemoteFiles,
    readonly signal: AbortSignal,
  ) {}

  /** As the kernel reads a path, `..` after a link is the parent of the link's target. */
  async absolute(path: string): Promise<string> {
    checkText(path);
    const root = await this.root();
    const parts = path.split('/');
    let at = posix.isAbsolute(path) ? '/' : root;
    let links = 0;
    for (let part = parts.shift(); part !== undefined; part = parts.shift()) {
      const mayBeLink = part === '..' && at !== root && at.startsWith(posix.join(root, '/'));
      const target = mayBeLink ? (await this.lstat(at)).target : undefined;
      if (target === undefined) at = posix.resolve(at, part);
      else if (++links > MAX_LINKS) throw new SftpError(STATUS.failure, `${path} has too many links`);
      else {
        at = posix.isAbsolute(target) ? '/' : posix.dirname(at);
        parts.unshift(...target.split('/'), part);
      }
    }
    return at;
  }

  /** As `files` takes it. The agent keeps a link from leading out. */
  async relative(path: string): Promise<string> {
    const root = await this.root();
    const relative = posix.relative(root, await this.absolute(path));
    if (relative !== '..' && !relative.startsWith('../')) return relative || '.';
    throw new SftpError(STATUS.denied, `SFTP reaches only ${root}; for ${path}, use rsync or scp -O`);
  }

  /** Of what a link leads to. */
  async stat(path: string): Promise<FileInfo> {
    return this.files.stat(await this.relative(path), { signal: this.signal });
  }

  async openToWrite(path: string, flags: number, changes: Changes): Promise<Upload> {
    const has = (flag: number): boolean => (flags & flag) !== 0;
    const old = await this.stat(path).catch(unlessMissing);
    if (old ? old.type !== 'file' : path.endsWith('/'))
      throw new SftpError(STATUS.failure, `${path} is not a file`);
    if (old && has(OPEN.exclusive)) throw new SftpError(STATUS.failure);
    if (!old && !has(OPEN.create)) throw new SftpError(STATUS.noSuchFile);
    if (!old) await this.checkParent(path);
    return new Upload(this.files, {
      path: await this.relative(path),
      old,
      mode: newModeOf(changes),
      truncates: has(OPEN.truncate),
      appends: has(OPEN.append),
      isExclusive: has(OPEN.exclusive),
    });
  }

  async change(path: string, changes: Changes): Promise<void> {
    const attributes = modeAndTimeOf(changes);
    if (changes.size !== undefined) {
      const upload = await this.openToWrite(path, OPEN.write, {});
      await upload.change(changes);
      await upload.commit();
    } else if (attributes)
      await this.files.setAttributes(await this.relative(path), { ...attributes, signal: this.signal });
  }

  async makeDirectory(path: string, changes: Changes): Promise<void> {
    if (await this.stat(path).catch(unlessMissing)) throw new SftpError(STATUS.failure);
    await this.checkParent(path);
    await this.files.makeDirectory(await this.relative(path), {
      mode: newModeOf(changes),
      signal: this.signal,
    });
  }

  async remove(path: string, isDirectory: boolean): Promise<void> {
    if (((await this.lstat(path)).type === 'directory') !== isDirectory)
      throw new SftpError(STATUS.failure, `${path} is ${isDirectory ? 'not ' : ''}a directory`);
    await this.files.remove(await this.relative(path), { signal: this.signal });
  }

  /** As version 3 of the protocol has it, this replaces nothing. */
  async rename(from: string, to: string): Promise<void> {
    await this.checkParent(to);
    await this.files.rename(await this.relative(from), await this.relative(to), {
      replace: false,
      signal: this.signal,
    });
  }

  /** Of a link itself. */
  async lstat(path: string): Promise<FileInfo> {
    return this.files.stat(await this.relative(path), { follow: false, signal: this.signal });
  }

  async readLink(path: string): Promise<string> {
    const { target } = await this.lstat(path);
    if (target === undefined) throw new SftpError(STATUS.failure);
    return target;
  }

  async makeLink(path: string, target: string): Promise<void> {
    checkText(target);
    if (await this.lstat(path).catch(unlessMissing)) throw new SftpError(STATUS.failure);
    await this.checkParent(path);
    await this.files.makeLink(await this.relative(path), target, { signal: this.signal });
  }

  private async root(): Promise<string> {
    this.knownRoot ??= await this.files.root({ signal: this.signal });
    return this.knownRoot;
  }

  /** `files` would make it, and so hide a slip of the hand. */
  private async checkParent(path: string): Promise<void> {
    if ((await this.stat(posix.dirname(await this.absolute(path)))).type !== 'directory')
      throw new SftpError(STATUS.noSuchFile);
  }
}

function checkText(path: string): void {
  if (isMangled(path)) throw new SftpError(STATUS.failure, `the name ${path} is not UTF-8`);
}

function unlessMissing(error: unknown): undefined {
  if (isMissing(error)) return undefined;
  throw error;
}
