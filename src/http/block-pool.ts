/** Beyond each power of two, so that a full read and its framing fit the same block. */
const SLACK_BYTES = 1024;
const SMALLEST_POWER = 10;
const LARGEST_POWER = 18;
/** What is kept of each size while no one needs it. */
const MAX_FREE_BYTES = 2 * 1024 * 1024;

const freeLists: Buffer[][] = Array.from({ length: LARGEST_POWER + 1 }, () => []);

function powerFor(bytes: number): number {
  return 32 - Math.clz32(Math.max(bytes - SLACK_BYTES, 1 << SMALLEST_POWER) - 1);
}

/** A buffer of at least `bytes`. It still holds what it was last used for, so send only what you wrote. */
export function takeBlock(bytes: number): Buffer {
  const power = powerFor(bytes);
  return freeLists[power]?.pop() ?? Buffer.allocUnsafeSlow(2 ** power + SLACK_BYTES);
}

/** Only once nothing refers to it, the kernel's pending write included. */
export function returnBlock(block: Buffer): void {
  const freeList = freeLists[powerFor(block.length)];
  if (freeList && freeList.length * block.length < MAX_FREE_BYTES) freeList.push(block);
}
