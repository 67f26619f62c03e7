import type { Duplex } from 'node:stream';
import type { Exchange } from './exchange.js';

/** How long one side may go on after it has been told that the other has finished. */
const LINGER_MS = 2000;

/** Passes on the workload's 101, then joins the two sockets as bytes. */
export function splice(exchange: Exchange, workload: Duplex, headers: readonly string[]): void {
  const caller = exchange.socket;
  const all = [...headers, 'X-Request-Id', exchange.id];
  const lines = all.map((text, index) => (index % 2 === 0 ? `${text}: ` : `${text}\r\n`));
  exchange.status = 101;
  caller.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join('')}\r\n`, 'latin1');
  exchange.upgrade?.accept();

  caller.on('data', (chunk: Buffer) => {
    exchange.bytesIn += chunk.length;
    exchange.noteActivity();
  });
  workload.on('data', (chunk: Buffer) => {
    exchange.bytesOut += chunk.length;
  });
  // An error is followed by `close`, which ends the other side.
  workload.on('error', () => {});
  join(caller, workload);
  join(workload, caller);
  exchange.work = { release: () => caller.readableEnded || workload.destroy() };
}

function join(from: Duplex, to: Duplex): void {
  from.pipe(to);
  // A side that ended cleanly leaves the other to deliver what it still holds.
  from.once('close', () => from.readableEnded || to.destroy());
  to.once('finish', () => {
    const timer = setTimeout(() => to.destroy(), LINGER_MS);
    to.once('close', () => clearTimeout(timer));
  });
}
