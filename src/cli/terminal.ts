import { once } from 'node:events';
import { messageOf } from '../contract/refusal.js';

let isRaw = false;

export function setRawMode(wanted: boolean): void {
  process.stdin.setRawMode(wanted);
  isRaw = wanted;
}

/** Others' text, safe to show: control characters could break the line or drive the terminal. */
export function oneLine(text: string): string {
  return text.replace(/\p{Cc}+/gu, ' ').trim();
}

export function printError(error: unknown): void {
  process.stderr.write(`error: ${oneLine(messageOf(error))}\n`);
}

export function printWarning(message: string): void {
  // A raw terminal does not go back to the start of the line by itself.
  process.stderr.write(`warning: ${oneLine(message)}${isRaw ? '\r' : ''}\n`);
}

export function printNotice(message: string): void {
  process.stderr.write(`${oneLine(message)}\n`);
}

export async function printAll(chunks: AsyncIterable<Buffer>): Promise<void> {
  for await (const chunk of chunks) if (!process.stdout.write(chunk)) await once(process.stdout, 'drain');
}

export function printTable(rows: readonly (readonly string[])[]): void {
  const widths: number[] = [];
  for (const row of rows)
    for (const [column, cell] of row.entries()) widths[column] = Math.max(widths[column] ?? 0, cell.length);
  for (const row of rows)
    console.log(
      row
        .map((cell, column) => oneLine(cell).padEnd(widths[column] ?? 0))
        .join('  ')
        .trimEnd(),
    );
}
