import { readFile } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { clock } from './clock.js';

const TABLES = ['/proc/self/net/tcp', '/proc/self/net/tcp6'];
/** A table has a line for every socket, so all who ask within this time share one reading. */
const SHARED_MS = 2000;
/** The two ports, and a `tx_queue` that is not zero. */
const ROW = /:([0-9A-F]{4}) [0-9A-F]+:([0-9A-F]{4}) [0-9A-F]{2} (?!0{8})([0-9A-F]{8}):/g;

let reading: { readonly at: number; readonly queues: Promise<Map<string, number>> } | undefined;

/**
 * The bytes that the kernel holds for the socket's peer, or 0 where only Linux would say. Node hears of room only
 * once a third of some megabytes has gone, so without this a slow reader looks like one that has stopped.
 */
export async function sendQueueOf({ localPort, remotePort }: Socket): Promise<number> {
  const now = clock.now();
  if (!reading || now - reading.at >= SHARED_MS) reading = { at: now, queues: readQueues() };
  return (await reading.queues).get(`${localPort} ${remotePort}`) ?? 0;
}

/** Sockets with the same two ports are added up, which can only make one of them seem to move. */
async function readQueues(): Promise<Map<string, number>> {
  const queues = new Map<string, number>();
  for (const table of TABLES) {
    const text = await readFile(table, 'latin1').catch(() => '');
    for (const row of text.matchAll(ROW)) {
      const [local, remote, bytes = 0] = row.slice(1).map((hex) => Number.parseInt(hex, 16));
      const key = `${local} ${remote}`;
      queues.set(key, (queues.get(key) ?? 0) + bytes);
    }
  }
  return queues;
}
