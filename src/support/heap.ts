import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { clock } from './clock.js';

/** How far the old generation may grow between full collections: by about this many bytes, within these shares of itself. */
const GROWTH = { bytes: 160 * 2 ** 20, minPercent: 40, maxPercent: 200 };
const ADJUST_MS = 2000;

/** Fits V8's collector to a relay: few long-lived objects, and a torrent of short-lived buffers. It affects the whole process. */
export function tuneHeap(): void {
  // After one busy spell V8 would take per-request objects for long-lived ones, and scavenges would be five times as long.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // Few objects survive a scavenge, so helper threads save nothing. Waiting for one that has no core takes milliseconds.
  setFlagsFromString('--no-parallel-scavenge');
  // Buffers that await a scavenge count against the old generation's limit. Once an idle spell has
  // tightened that, a download would run full collections back to back, at a third of its speed.
  setGrowth(GROWTH.maxPercent);
  limitNewSpace(8);
}

/** The same for a command, whose heap stays so small that its buffers would cause one full collection after another. */
export function tuneSmallHeap(): void {
  setFlagsFromString('--no-parallel-scavenge');
  setFlagsFromString('--heap-growing-percent=1000');
  limitNewSpace(2);
}

/** V8 13 (Node 24) lets more buffers pile up before a scavenge. Node 20 and Node 25 lack this flag. */
function limitNewSpace(megabytes: number): void {
  if (process.versions.v8.startsWith('13.'))
    setFlagsFromString(`--scavenger-max-new-space-capacity-mb=${megabytes}`);
}

/** A heap that holds thousands of instances must not triple before it is collected. */
function setGrowth(percent: number, before?: number): void {
  if (percent !== before) setFlagsFromString(`--heap-growing-percent=${percent}`);
  clock
    .setTimeout(() => {
      const wanted = Math.round((GROWTH.bytes / getHeapStatistics().used_heap_size) * 10) * 10;
      setGrowth(Math.max(GROWTH.minPercent, Math.min(wanted, GROWTH.maxPercent)), percent);
    }, ADJUST_MS)
    .unref();
}
