import type { ServerResponse } from 'node:http';
import { z } from 'zod';
import { CURSOR_HEADER, formatCursor, MISSED_HEADER, parseCursor } from '../../protocol/log-cursor.js';
import { LOG_OPTIONS, LOG_OPTIONS_HEADER } from '../../protocol/log-options.js';
import { clock } from '../../support/clock.js';
import type { Output } from './output.js';
import type { LogTimes } from './times.js';

const CHUNK_BYTES = 64 * 1024;
const NEWLINE = 0x0a;

const wholeNumber = z.string().regex(/^\d+$/, 'must be a whole number').transform(Number);

export const logQuerySchema = z.object({
  follow: z.stringbool().default(false),
  tailLines: wholeNumber.optional(),
  timestamps: z.stringbool().default(false),
  sinceSeconds: wholeNumber.optional(),
  sinceTime: z.string().transform(Date.parse).pipe(z.number('must be a time, as in RFC 3339')).optional(),
  limitBytes: wholeNumber.optional(),
  // Empty asks for cursors without resuming from one.
  cursor: z
    .string()
    .refine(
      (text) => text === '' || parseCursor(text) !== undefined,
      'must be empty, or come from X-Log-Cursor',
    )
    .optional(),
});

type LogQuery = z.output<typeof logQuerySchema>;

/** Each follower reads from the buffer at its own pace, so a slow one holds nothing back and nothing extra. */
export function sendLogs(output: Output, query: LogQuery, response: ServerResponse): void {
  const { log, times } = output;
  let { offset, missed } = startOf(output, query);
  let remainingBytes = query.limitBytes ?? Infinity;
  let isMidLine = false;
  // With timestamps, the bytes that a caller counts are not the log's.
  const counted = query.cursor !== undefined && !query.timestamps;
  const end = query.follow ? Infinity : log.end;
  response
    .setHeader('Content-Type', 'text/plain; charset=utf-8')
    .setHeader('X-Content-Type-Options', 'nosniff')
    .setHeader(LOG_OPTIONS_HEADER, LOG_OPTIONS.join(','));
  if (counted) response.setHeader(CURSOR_HEADER, formatCursor({ epoch: log.epoch, offset }));
  if (missed) response.setHeader(MISSED_HEADER, missed);
  response.flushHeaders();

  const write = (bytes: Buffer): void => {
    const kept = bytes.subarray(0, Math.min(remainingBytes, bytes.length));
    remainingBytes -= kept.length;
    isMidLine = bytes.at(-1) !== NEWLINE;
    response.write(kept);
  };
  const pump = (): void => {
    while (
      remainingBytes > 0 &&
      offset < Math.min(end, log.end) &&
      !response.writableNeedDrain &&
      !response.destroyed
    ) {
      if (offset >= log.start) {
        const chunk = log.read(offset, Math.min(end, log.end, offset + CHUNK_BYTES));
        write(query.timestamps ? withTimestamps(chunk, offset, times, isMidLine) : chunk);
        offset += chunk.length;
      } else if (counted) {
        // A notice would upset this follower's count. Resuming tells it what it missed.
        response.destroy();
      } else {
        const next = log.firstLine();
        write(Buffer.from(`\n[${next - offset} bytes of the log were missed]\n`));
        offset = next;
      }
    }
    if (offset >= end || remainingBytes === 0) response.end();
  };
  if (query.follow) log.listeners.add(pump);
  response.on('drain', pump).on('close', () => log.listeners.delete(pump));
  pump();
}

/** Puts before each line the time of its first byte, with nine decimals as the kubelet does. */
function withTimestamps(chunk: Buffer, offset: number, times: LogTimes, isMidLine: boolean): Buffer {
  const parts: Buffer[] = [];
  for (let from = 0, to = 0; from < chunk.length; from = to) {
    to = chunk.indexOf(NEWLINE, from) + 1 || chunk.length;
    if (from > 0 || !isMidLine)
      parts.push(Buffer.from(new Date(times.timeAt(offset + from)).toISOString().replace('Z', '000000Z ')));
    parts.push(chunk.subarray(from, to));
  }
  return Buffer.concat(parts);
}

function firstOffset({ log, times }: Output, { tailLines, sinceSeconds, sinceTime }: LogQuery): number {
  const since = Math.max(
    sinceTime ?? 0,
    sinceSeconds === undefined ? 0 : clock.wallTime() - sinceSeconds * 1000,
  );
  const first = log.lineFrom(times.offsetSince(since) ?? log.end);
  return tailLines === undefined ? first : Math.max(first, log.lastLines(tailLines));
}

function startOf(output: Output, query: LogQuery): { offset: number; missed?: number | 'unknown' } {
  const { log } = output;
  const cursor = parseCursor(query.cursor ?? '');
  if (!cursor) return { offset: firstOffset(output, query) };
  if (cursor.epoch !== log.epoch || cursor.offset > log.end)
    return { offset: log.firstLine(), missed: 'unknown' };
  if (cursor.offset >= log.start) return { offset: cursor.offset };
  const offset = log.firstLine();
  return { offset, missed: offset - cursor.offset };
}
