const MAX_MARKS = 65_536;

/** When the log's bytes were written, to the millisecond. Neither offsets nor times ever go back. */
export class LogTimes {
  private marks: { readonly offset: number; readonly time: number }[] = [];

  constructor(private readonly maxMarks = MAX_MARKS) {}

  /** The bytes from `offset` on are written at `time`. Those before `oldestKept` are gone. */
  mark(offset: number, time: number, oldestKept: number): void {
    if (time <= (this.marks.at(-1)?.time ?? -Infinity)) return;
    if (this.marks.length >= this.maxMarks) this.thin(oldestKept);
    this.marks.push({ offset, time });
  }

  timeAt(offset: number): number {
    return this.marks[this.indexAt(offset)]?.time ?? 0;
  }

  /** The first byte that was written at `time` or later, if there is one. */
  offsetSince(time: number): number | undefined {
    return this.marks.find((mark) => mark.time >= time)?.offset;
  }

  /** Old bytes give up precision first: they take the time of those just before them. */
  private thin(oldestKept: number): void {
    const kept = this.marks.slice(this.indexAt(oldestKept));
    const excess = kept.length - this.maxMarks * 0.75;
    this.marks = kept.filter((_, index) => index % 2 === 0 || index >= 2 * excess);
  }

  private indexAt(offset: number): number {
    let [low, high] = [0, this.marks.length - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if ((this.marks[middle]?.offset ?? 0) <= offset) low = middle;
      else high = middle - 1;
    }
    return low;
  }
}
