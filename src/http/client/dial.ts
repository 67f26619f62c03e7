import { once } from 'node:events';
import { connect, isIP, type OnReadOpts, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { clock } from '../../support/clock.js';
import type { Meter } from '../../support/meter.js';
import { connectThrough } from '../../support/proxy.js';
import type { ByteStream } from '../byte-stream.js';
import { CONNECT_TIMEOUT_MS, type Origin } from '../client.js';
import { Connection, TURN_BYTES } from '../connection.js';
import { ConnectionStream } from '../connection-stream.js';
import { ReadBuffer } from '../read-buffer.js';
import { WriteBuffer } from '../write-buffer.js';

const TCP_KEEP_ALIVE_MS = 60_000;
/** While this much waits for slow readers, all reads are small, since each may be the next to wait. */
const PRESSURE_BYTES = 16 * 1024 * 1024;

/**
 * Node closes a socket as soon as a write fails. But a server that refuses a body answers first and closes
 * afterwards, so that answer is still there to be read (RFC 9112, section 9.5).
 */
function readOnAfterWriteError(socket: Socket, connection: Connection): void {
  const write = socket._write;
  socket._write = (chunk, encoding, done) =>
    write.call(socket, chunk, encoding, (error) => {
      if (error) connection.noteWriteError(error);
      done();
    });
}

/** A connection with no handler yet. It reads nothing until it is resumed. */
export async function dial(origin: Origin): Promise<Connection> {
  const { host, port, tls, proxy } = origin;
  const readBuffer = new ReadBuffer();
  const receive = (chunk: Buffer): void => {
    // libuv reports a reset that it finds right behind data as a clean end, unless reading has stopped meanwhile.
    if (socket.writableEnded) connection.charge(TURN_BYTES);
    connection.receive(chunk, true);
  };
  const onread: OnReadOpts = {
    // Asked again after every read.
    buffer: () => readBuffer.next(WriteBuffer.stalledBytes < PRESSURE_BYTES),
    callback(length, buffer) {
      readBuffer.deliver((buffer as Buffer).subarray(0, length), receive);
      return true;
    },
  };

  const tunnel = proxy && (await connectThrough(proxy, host, port, CONNECT_TIMEOUT_MS));
  const servername = tls?.servername ?? (isIP(host) ? undefined : host);
  const socket = tls
    ? connectTls({ ...tls, host, port, servername, ...(tunnel ? { socket: tunnel } : { onread }) })
    : (tunnel ?? connect({ host, port, onread }));
  const connection = new Connection(socket.setNoDelay().setKeepAlive(true, TCP_KEEP_ALIVE_MS));
  connection.wait();
  socket.on('close', () => readBuffer.release());
  readOnAfterWriteError(socket, connection);
  // While this side is open, a write tells such a reset from an end, and reading need not stop.
  if (!tls) socket.prependListener('end', () => connection.probe());
  if (socket === tunnel) {
    socket.resume();
    return connection;
  }
  const timer = clock.setTimeout(
    () => socket.destroy(new Error('the connect timed out')),
    CONNECT_TIMEOUT_MS,
  );
  await once(socket, tls ? 'secureConnect' : 'connect').finally(() => clock.clear(timer));
  return connection;
}

/** A plain TCP connection. */
export async function dialStream(origin: Origin, meter: Meter): Promise<ByteStream> {
  const connection = await dial(origin);
  connection.setMeter(meter);
  return new ConnectionStream(connection);
}
