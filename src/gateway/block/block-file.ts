import type { Logger } from 'pino';
import { parseBlockList } from '../../config/block-list.js';
import type { BlockSettings } from '../../config/schema.js';
import type { BlockList } from '../../contract/block.js';
import { messageOf } from '../../contract/refusal.js';
import { clock } from '../../support/clock.js';
import { readText } from '../../support/documents.js';

const POLL_MS = 200;
/** A file that is being written is empty or cut short for a moment, and that must unblock no one. */
const READS_TO_SETTLE = 3;

/** The list in `block.file`, followed as it changes. It is read by path, so a swapped symlink is seen too. */
export class BlockFile {
  private timer: NodeJS.Timeout | undefined;
  private isClosed = false;

  private constructor(
    private readonly settings: BlockSettings,
    private readonly firstText: string,
    public list: BlockList,
  ) {}

  static async load(settings: BlockSettings): Promise<BlockFile> {
    try {
      const text = await read(settings);
      return new BlockFile(settings, text, parseBlockList(text, settings.file));
    } catch (error) {
      throw new Error(`block.file: ${messageOf(error)}`);
    }
  }

  follow(log: Logger): void {
    let last: { text?: string; problem?: string } = { text: this.firstText };
    let reads = READS_TO_SETTLE;
    const poll = async (): Promise<void> => {
      const seen: typeof last = await read(this.settings).then(
        (text) => ({ text }),
        (error: unknown) => ({ problem: messageOf(error) }),
      );
      if (this.isClosed) return;
      reads = seen.text === last.text && seen.problem === last.problem ? reads + 1 : 1;
      last = seen;
      this.timer?.refresh();
      if (reads !== READS_TO_SETTLE) return;
      try {
        if (seen.text === undefined) throw new Error(seen.problem);
        this.list = parseBlockList(seen.text, this.settings.file);
        log.info(
          { users: this.list.users.size, groups: this.list.groups.size },
          'the block list was reloaded',
        );
      } catch (error) {
        log.error({ error: messageOf(error) }, 'keeping the last block list');
      }
    };
    this.timer = clock.setTimeout(poll, POLL_MS);
  }

  close(): void {
    this.isClosed = true;
    clock.clear(this.timer);
  }
}

function read({ file, optional }: BlockSettings): Promise<string> {
  return readText(file).catch((error: Error) => {
    if (optional && error.cause === 'ENOENT') return '';
    throw error;
  });
}
