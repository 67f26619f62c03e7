import { once } from 'node:events';
import type { FileEntry, SFTPWrapper } from 'ssh2';
import { messageOf } from '../../../contract/refusal.js';
import type { FileInfo } from '../../../protocol/files.js';
import { Semaphore } from '../../../support/semaphore.js';
import type { Link } from '../link.js';
import type { Workload } from '../workload.js';
import { attributesOf, type Changes, entryOf } from './attributes.js';
import { Download } from './download.js';
import { isMissing, SftpError, STATUS, statusOf } from './status.js';
import { OPEN, Tree } from './tree.js';
import { Upload } from './upload.js';

const MAX_HANDLES = 64;
const MAX_REQUESTS = 65_536;
/** Of writes that wait. More than OpenSSH sends ahead, unless it is told to. */
const MAX_WAITING_BYTES = 8 * 1024 * 1024;
/** With its head, an answer must fit OpenSSH's 256 KiB. */
const MAX_READ_BYTES = 255 * 1024;
const ENTRIES_PER_ANSWER = 100;

/** An open file or directory. Its requests are served in order, and beside those of others. */
interface Handle {
  readonly path: string;
  readonly turns: Semaphore;
  readonly content: Download | Upload | AsyncIterator<FileInfo>;
}

/** Sends the answer, or leaves that to be a plain success. */
// biome-ignore lint/suspicious/noConfusingVoidType: most tasks give nothing
type Task = () => Promise<(() => void) | void>;

/** One SFTP session, whose requests become calls of `files`. */
export class SftpServer {
  private readonly handles = new Map<string, Handle>();
  private readonly turns = new Semaphore(1);
  private readonly closing = new AbortController();
  private readonly tree: Tree;
  private handlesMade = 0;
  private requests = 0;
  private waitingBytes = 0;

  constructor(
    private readonly sftp: SFTPWrapper,
    private readonly link: Link,
    { client, ref }: Workload,
  ) {
    this.tree = new Tree(client.files(ref), this.closing.signal);
  }

  /** A file that is still open at the end is left as it was. */
  async run(closed: AbortSignal): Promise<void> {
    const close = (): void => this.closing.abort(new Error('the SFTP session has ended'));
    closed.addEventListener('abort', close);
    this.sftp.on('end', close).on('error', (error: Error) => {
      this.link.tell(error);
      close();
    });
    this.servePaths();
    this.serveHandles();
    await once(this.closing.signal, 'abort');
    for (const { content } of this.handles.values())
      if (content instanceof Upload) content.discard(this.closing.signal.reason);
    this.sftp.end();
  }

  private servePaths(): void {
    const { sftp, tree } = this;
    const inTurn = (id: number, task: Task): unknown => this.answer(id, this.turns, task);
    const attributes = (id: number, info: FileInfo) => () => sftp.attrs(id, attributesOf(info));
    const named = (id: number, filename: string) => () =>
      sftp.name(id, [{ filename, longname: filename } as FileEntry]);
    sftp
      .on('REALPATH', (id, path) => inTurn(id, async () => named(id, await tree.absolute(path))))
      .on('STAT', (id, path) => inTurn(id, async () => attributes(id, await tree.stat(path))))
      .on('LSTAT', (id, path) => inTurn(id, async () => attributes(id, await tree.lstat(path))))
      .on('SETSTAT', (id, path, changes) => inTurn(id, () => tree.change(path, changes)))
      .on('MKDIR', (id, path, changes) => inTurn(id, () => tree.makeDirectory(path, changes)))
      .on('RMDIR', (id, path) => inTurn(id, () => tree.remove(path, true)))
      .on('REMOVE', (id, path) => inTurn(id, () => tree.remove(path, false)))
      .on('RENAME', (id, from, to) => inTurn(id, () => tree.rename(from, to)))
      // ssh2's types have these two the wrong way round.
      .on('SYMLINK', (id, path, target) => inTurn(id, () => tree.makeLink(path, target)))
      .on('READLINK', (id, path) => inTurn(id, async () => named(id, await tree.readLink(path))))
      .on('OPEN', (id, path, flags, changes) =>
        inTurn(id, () => this.open(id, path, () => this.openFile(path, flags, changes))),
      )
      .on('OPENDIR', (id, path) => inTurn(id, () => this.open(id, path, () => this.openDirectory(path))))
      // In this turn too, so that what follows it finds the file.
      .on('CLOSE', (id, name) => inTurn(id, () => this.close(name)));
  }

  private serveHandles(): void {
    const { sftp, tree } = this;
    const onHandle = (
      id: number,
      name: Buffer,
      task: (handle: Handle) => ReturnType<Task>,
    ): Promise<void> => {
      const handle = this.handles.get(name.toString());
      return this.answer(id, handle?.turns ?? this.turns, () =>
        handle ? task(handle) : Promise.reject(notOpen()),
      );
    };
    sftp
      .on('READ', (id, name, offset, length) =>
        onHandle(id, name, async ({ content }) => {
          if (!(content instanceof Download)) throw notOpen('reading');
          // ssh2 would keep any number of answers.
          await this.link.roomIn(sftp);
          const bytes = await content.read(offset, Math.min(length, MAX_READ_BYTES));
          if (bytes.length === 0 && length > 0) throw new SftpError(STATUS.eof);
          return () => sftp.data(id, bytes);
        }),
      )
      .on('WRITE', (id, name, offset, bytes) => {
        const writing = onHandle(id, name, async ({ content }) => {
          if (!(content instanceof Upload)) throw notOpen('writing');
          await content.write(offset, bytes);
        });
        this.waitingBytes += bytes.length;
        void writing.then(() => (this.waitingBytes -= bytes.length));
        if (this.waitingBytes > MAX_WAITING_BYTES) this.link.holdInput(writing);
      })
      .on('READDIR', (id, name) =>
        onHandle(id, name, async ({ content }) => {
          if (!('next' in content)) throw notOpen('listing');
          const entries = await nextEntries(content);
          return () => sftp.name(id, entries);
        }),
      )
      .on('FSTAT', (id, name) =>
        onHandle(id, name, async ({ path, content }) => {
          const info = content instanceof Upload ? content.info : await tree.stat(path);
          return () => sftp.attrs(id, attributesOf(info));
        }),
      )
      .on('FSETSTAT', (id, name, changes) =>
        onHandle(id, name, ({ path, content }) =>
          content instanceof Upload ? content.change(changes) : tree.change(path, changes),
        ),
      );
  }

  private async open(id: number, path: string, open: () => Promise<Handle['content']>): ReturnType<Task> {
    if (this.handles.size >= MAX_HANDLES)
      throw new SftpError(STATUS.failure, `one SFTP session may have ${MAX_HANDLES} files open`);
    const name = `${++this.handlesMade}`;
    this.handles.set(name, { path, turns: new Semaphore(1), content: await open() });
    return () => this.sftp.handle(id, Buffer.from(name));
  }

  private async openFile(path: string, flags: number, changes: Changes): Promise<Download | Upload> {
    const { tree } = this;
    if (flags & OPEN.write) return tree.openToWrite(path, flags, changes);
    const download = new Download(tree.files, await tree.relative(path), tree.signal);
    await download.open(0);
    return download;
  }

  private async openDirectory(path: string): Promise<AsyncIterator<FileInfo>> {
    const { tree } = this;
    if ((await tree.stat(path)).type !== 'directory') throw new SftpError(STATUS.noSuchFile);
    return tree.files.list(await tree.relative(path), { signal: tree.signal })[Symbol.asyncIterator]();
  }

  private async close(name: Buffer): Promise<void> {
    const handle = this.handles.get(name.toString());
    if (!handle) throw notOpen();
    const { content, turns } = handle;
    await turns
      .run(async () => {
        if (content instanceof Upload) await content.commit();
        else if (content instanceof Download) content.close();
        else await content.return?.();
      })
      .finally(() => this.handles.delete(name.toString()));
  }

  private async answer(id: number, turns: Semaphore, task: Task): Promise<void> {
    const { sftp, link, closing } = this;
    if (++this.requests > MAX_REQUESTS) {
      link.tell(`one SFTP session may have ${MAX_REQUESTS} requests waiting`);
      closing.abort(new Error('too many requests'));
    }
    const reply = await turns
      .run(() => (closing.signal.aborted ? Promise.resolve() : task()))
      .catch((error: unknown) => () => {
        // OpenSSH shows only its own word for a status, such as "Failure".
        const message = error instanceof SftpError ? error.message : messageOf(error);
        if (message && !isMissing(error)) link.tell(message);
        sftp.status(id, statusOf(error), message);
      });
    this.requests--;
    if (closing.signal.aborted) return;
    if (reply) reply();
    else sftp.status(id, STATUS.ok);
  }
}

async function nextEntries(listing: AsyncIterator<FileInfo>): Promise<FileEntry[]> {
  const entries: FileEntry[] = [];
  while (entries.length < ENTRIES_PER_ANSWER) {
    const { done, value } = await listing.next();
    if (done) break;
    entries.push(entryOf(value));
  }
  if (entries.length === 0) throw new SftpError(STATUS.eof);
  return entries;
}

function notOpen(purpose?: string): SftpError {
  return new SftpError(STATUS.failure, `the SFTP handle is not open${purpose ? ` for ${purpose}` : ''}`);
}
