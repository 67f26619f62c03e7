import { isDeepStrictEqual } from 'node:util';
import { messageOf } from '../contract/refusal.js';
import { clock } from './clock.js';

const POLL_MS = 200;
/** A file that is being written is empty or cut short for a moment, and a pair is replaced one file at a time. */
const READS_TO_SETTLE = 3;

/** A value that is made of some files, and follows them. They are read by path, so a swapped symlink is seen too. */
export class FollowedFiles<Value, Content = unknown> {
  private timer: NodeJS.Timeout | undefined;
  private isClosed = false;

  private constructor(
    private readonly files: { read(): Promise<Content>; parse(content: Content): Value },
    private readonly first: Content,
    public value: Value,
  ) {}

  /** Throws what `read` or `parse` throws. */
  static async load<Value, Content>(
    read: () => Promise<Content>,
    parse: (content: Content) => Value,
  ): Promise<FollowedFiles<Value>> {
    const content = await read();
    return new FollowedFiles<Value>({ read, parse }, content, parse(content));
  }

  /** After a problem, the last value stays. Each problem is told once. */
  follow(onChange: (value: Value) => void, onProblem: (problem: string) => void): void {
    let last: { content: Content } | { problem: string } = { content: this.first };
    let reads = READS_TO_SETTLE;
    const poll = async (): Promise<void> => {
      const seen = await this.files.read().then(
        (content) => ({ content }),
        (error: unknown) => ({ problem: messageOf(error) }),
      );
      if (this.isClosed) return;
      reads = isDeepStrictEqual(seen, last) ? reads + 1 : 1;
      last = seen;
      this.timer?.refresh();
      if (reads !== READS_TO_SETTLE) return;
      try {
        if ('problem' in seen) throw new Error(seen.problem);
        this.value = this.files.parse(seen.content);
        onChange(this.value);
      } catch (error) {
        onProblem(messageOf(error));
      }
    };
    this.timer = clock.setTimeout(poll, POLL_MS);
  }

  close(): void {
    this.isClosed = true;
    clock.clear(this.timer);
  }
}
