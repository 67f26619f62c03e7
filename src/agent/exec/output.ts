import { StringDecoder } from 'node:string_decoder';
import { TextDecoder } from 'node:util';
import type { ExecResult } from '../../protocol/exec-result.js';
import { ByteCollector } from '../../support/byte-collector.js';
import { cutToBytes } from '../../support/text.js';
import { STREAMS, type Stream } from '../process/pipes.js';

/** A command's stdout and stderr as text, within a limit that they share. */
export class ExecOutput {
  private readonly streams = { stdout: new StreamText(), stderr: new StreamText() };
  private truncated = false;
  private invalidUtf8: true | undefined;

  constructor(private remainingBytes: number) {}

  write(name: Stream, chunk: Buffer | undefined): void {
    if (this.truncated) return;
    const stream = this.streams[name];
    const text = stream.decode(chunk);
    const kept = cutToBytes(text, this.remainingBytes);
    const bytes = Buffer.from(kept);
    stream.kept.append(bytes);
    this.remainingBytes -= bytes.length;
    this.truncated = kept !== text;
    if (!stream.isValid && kept.includes('\ufffd')) this.invalidUtf8 = true;
  }

  end(): void {
    for (const name of STREAMS) this.write(name, undefined);
  }

  result(): Pick<ExecResult, Stream | 'truncated' | 'invalidUtf8'> {
    const { streams, truncated, invalidUtf8 } = this;
    const textOf = (name: Stream): string => streams[name].kept.bytes().toString();
    return { stdout: textOf('stdout'), stderr: textOf('stderr'), truncated, invalidUtf8 };
  }
}

class StreamText {
  readonly kept = new ByteCollector();
  isValid = true;
  private readonly lenient = new StringDecoder();
  /** Tells a replaced byte from a U+FFFD that the command really printed. */
  private readonly strict = new TextDecoder('utf-8', { fatal: true });

  /** No chunk means the end. */
  decode(chunk: Buffer | undefined): string {
    try {
      if (this.isValid) this.strict.decode(chunk, { stream: chunk !== undefined });
    } catch {
      this.isValid = false;
    }
    return chunk ? this.lenient.write(chunk) : this.lenient.end();
  }
}
