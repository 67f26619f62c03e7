import { readFile } from 'node:fs/promises';
import { SocketAddress } from 'node:net';
import { endianness } from 'node:os';
import { Connection } from './connection.js';

/** The local port, the peer's address and port, and the bytes that wait to be sent and to be read. */
const ROW = /^ *\d+: \w+:(\w+) (\w+):(\w+) \w+ (\w+):(\w+)/gm;

/** Linux prints an address as 32-bit numbers. */
function addressOf(hex: string): string {
  const bytes = Buffer.from(hex, 'hex');
  if (endianness() === 'LE') bytes.swap32();
  if (bytes.length === 4) return bytes.join('.');
  return new SocketAddress({ address: bytes.toString('hex').replace(/(.{4})(?!$)/g, '$1:'), family: 'ipv6' })
    .address;
}

/**
 * What Linux holds for each connection, least first. Node has no call that asks a socket.
 * `sendQueueOf` will not do for choosing whom to cut: it may be 2 s old, lacks unread bytes, and adds peers up.
 */
export async function readKernelBuffers(): Promise<{ connection: Connection; bytes: number }[]> {
  const tables = await Promise.all([
    readFile('/proc/self/net/tcp', 'latin1'),
    // It is missing where IPv6 is off.
    readFile('/proc/self/net/tcp6', 'latin1').catch(() => ''),
  ]);
  const queued = new Map<string, number>();
  for (const [, localPort, address = '', port, unsent, unread] of tables.join('\n').matchAll(ROW)) {
    const bytes = Number(`0x${unsent}`) + Number(`0x${unread}`);
    if (bytes > 0)
      queued.set(`${Number(`0x${localPort}`)} ${addressOf(address)} ${Number(`0x${port}`)}`, bytes);
  }
  return [...Connection.open]
    .flatMap((connection) => {
      const { localPort, remoteAddress, remotePort } = connection.socket;
      const bytes = queued.get(`${localPort} ${remoteAddress} ${remotePort}`);
      return bytes ? [{ connection, bytes }] : [];
    })
    .sort((a, b) => a.bytes - b.bytes);
}
