import { constants, deflateRawSync, deflateSync, inflateRawSync, inflateSync } from 'node:zlib';
import { DICTIONARY, withLength } from './dictionary.js';
import { SpdyError } from './frames.js';

// All the header blocks that one side sends are one zlib stream, flushed after each (section 2.6.10.1).

/** Once inflated. kubectl's are under 100 bytes. */
export const MAX_HEADER_BLOCK_BYTES = 4096;
const WINDOW_BYTES = 32 * 1024;
const FLUSHED = { finishFlush: constants.Z_SYNC_FLUSH };

export type SpdyHeaders = ReadonlyMap<string, string>;

/** Node's zlib streams are asynchronous, so each block is inflated alone, with what came before it as the dictionary. */
export class HeaderDecoder {
  private window: Buffer = DICTIONARY;

  decode(compressed: Buffer): SpdyHeaders {
    const block = this.inflate(compressed);
    this.window = Buffer.concat([this.window, block]).subarray(-WINDOW_BYTES);
    return parseBlock(block);
  }

  private inflate(compressed: Buffer): Buffer {
    const inflate = this.window === DICTIONARY ? inflateSync : inflateRawSync;
    try {
      return inflate(compressed, {
        ...FLUSHED,
        dictionary: this.window,
        maxOutputLength: MAX_HEADER_BLOCK_BYTES,
      });
    } catch {
      throw new SpdyError(`a header block is corrupt, or inflates to over ${MAX_HEADER_BLOCK_BYTES} bytes`);
    }
  }
}

/** No block refers to an earlier one, so it keeps no window. */
export class HeaderEncoder {
  private hasBegun = false;

  encode(headers: SpdyHeaders): Buffer {
    const count = Buffer.alloc(4);
    count.writeUInt32BE(headers.size);
    const block = Buffer.concat([count, ...[...headers].flat().map(withLength)]);
    if (this.hasBegun) return deflateRawSync(block, FLUSHED);
    this.hasBegun = true;
    return deflateSync(block, { ...FLUSHED, dictionary: DICTIONARY });
  }
}

function parseBlock(block: Buffer): SpdyHeaders {
  let offset = 0;
  const take = (length: number): Buffer => {
    if (length > block.length - offset) throw new SpdyError('a header block is cut short');
    offset += length;
    return block.subarray(offset - length, offset);
  };
  const takeText = (): string => take(take(4).readUInt32BE()).toString('latin1');
  const headers = new Map<string, string>();
  for (let left = take(4).readUInt32BE(); left > 0; left--) headers.set(takeText().toLowerCase(), takeText());
  return headers;
}
