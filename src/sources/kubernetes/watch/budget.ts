import { NoRoom } from '../../../kube/informer.js';

/** Roughly what an object costs besides its text. */
export const OVERHEAD_BYTES = 400;
/** The rest is left for what a watch cannot do without. */
const SHARE_OF_COPIES = 7 / 8;

/** The memory that all watches share. */
export class Budget {
  bytes = 0;

  constructor(private readonly maxBytes: number) {}

  /** For a copy, in whose place the object can be read. */
  hasRoomFor(moreBytes: number): boolean {
    return moreBytes <= 0 || this.bytes + moreBytes <= this.maxBytes * SHARE_OF_COPIES;
  }

  /** For what a watch must keep to be right. Without room, it stops. */
  requireRoomFor(moreBytes: number): void {
    if (this.bytes + moreBytes > this.maxBytes) throw new NoRoom('limits.watchedMiB is reached');
  }
}
