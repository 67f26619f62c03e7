import { setFlagsFromString } from 'node:v8';

/** Fits V8's collector to a relay: few long-lived objects, and a torrent of short-lived buffers. It affects the whole process. */
export function tuneHeap(): void {
  // After one busy spell V8 would take per-request objects for long-lived ones, and scavenges would be five times as long.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // Buffers that await a scavenge count against the old generation's limit. Once an idle spell has
  // tightened that, a download would run full collections back to back, at a third of its speed.
  setFlagsFromString('--heap-growing-percent=200');
  // The same, where V8 lets more of them pile up than it does in Node 20, which lacks this flag.
  if (Number.parseInt(process.versions.v8, 10) >= 13)
    setFlagsFromString('--scavenger-max-new-space-capacity-mb=8');
}
