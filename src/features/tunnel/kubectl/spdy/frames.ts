// The part of SPDY/3.1 that port forwarding uses. Sections are those of its specification.

export const VERSION = 3;
export const CONTROL_BIT = 0x8000;
export const FRAME_HEADER_BYTES = 8;
export const STREAM_ID_MASK = 0x7fff_ffff;
export const FLAG_FIN = 1;

/** Section 2.6. */
export const TYPE = { synStream: 1, synReply: 2, rstStream: 3, ping: 6, goAway: 7, headers: 8 } as const;

/** Section 2.6.3. */
export const RESET = { refused: 3, cancel: 5 } as const;

/** Frames that break the protocol or a limit. The session cannot go on. */
export class SpdyError extends Error {}
