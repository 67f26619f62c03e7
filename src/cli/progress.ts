const PROGRESS_MS = 200;
const CLEAR_LINE = '\r\x1b[K';

export const mib = (bytes: number): string => (bytes / 2 ** 20).toFixed(1);

/** One line on a terminal, rewritten as a transfer goes on. */
export class ProgressLine {
  private shownAt: number | undefined;

  show(text: () => string): void {
    if (!process.stderr.isTTY) return;
    if (this.shownAt !== undefined && performance.now() - this.shownAt < PROGRESS_MS) return;
    this.shownAt = performance.now();
    process.stderr.write(CLEAR_LINE + text());
  }

  clear(): void {
    if (this.shownAt !== undefined) process.stderr.write(CLEAR_LINE);
    this.shownAt = undefined;
  }
}
