import type { ServerResponse } from 'node:http';
import { z } from 'zod';
import { CURSOR_HEADER, formatCursor, MISSED_HEADER, parseCursor } from '../contract/log-cursor.js';
import type { LogBuffer } from './log-buffer.js';

const CHUNK_BYTES = 64 * 1024;

export const logQuerySchema = z.object({
  follow: z.stringbool().default(false),
  tailLines: z.string().regex(/^\d+$/, 'must be a whole number').transform(Number).optional(),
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
export function sendLogs(log: LogBuffer, query: LogQuery, response: ServerResponse): void {
  let { offset, missed } = startOf(log, query);
  const counted = query.cursor !== undefined;
  const end = query.follow ? Infinity : log.end;
  response
    .setHeader('Content-Type', 'text/plain; charset=utf-8')
    .setHeader('X-Content-Type-Options', 'nosniff');
  if (counted) response.setHeader(CURSOR_HEADER, formatCursor({ epoch: log.epoch, offset }));
  if (missed) response.setHeader(MISSED_HEADER, missed);
  response.flushHeaders();

  const pump = (): void => {
    while (offset < Math.min(end, log.end) && !response.writableNeedDrain && !response.destroyed) {
      if (offset >= log.start) {
        const chunk = log.read(offset, Math.min(end, log.end, offset + CHUNK_BYTES));
        offset += chunk.length;
        response.write(chunk);
      } else if (counted) {
        // A notice would upset this follower's count. Resuming tells it what it missed.
        response.destroy();
      } else {
        const next = log.firstLine();
        response.write(`\n[${next - offset} bytes of the log were missed]\n`);
        offset = next;
      }
    }
    if (offset >= end) response.end();
  };
  if (query.follow) log.listeners.add(pump);
  response.on('drain', pump).on('close', () => log.listeners.delete(pump));
  pump();
}

function startOf(
  log: LogBuffer,
  { cursor: text, tailLines }: LogQuery,
): { offset: number; missed?: number | 'unknown' } {
  const cursor = parseCursor(text ?? '');
  if (!cursor) return { offset: tailLines === undefined ? log.firstLine() : log.lastLines(tailLines) };
  if (cursor.epoch !== log.epoch || cursor.offset > log.end)
    return { offset: log.firstLine(), missed: 'unknown' };
  if (cursor.offset >= log.start) return { offset: cursor.offset };
  const offset = log.firstLine();
  return { offset, missed: offset - cursor.offset };
}
