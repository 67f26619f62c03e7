import type { Duplex } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { ServerChannel, TcpipRequestInfo } from 'ssh2';
import type { Link } from './link.js';
import type { Workload } from './workload.js';

const LOOPBACK = ['localhost', '127.0.0.1', '::1'];

interface ForwardRequest {
  accept(): ServerChannel;
  reject(): void;
  readonly to: TcpipRequestInfo;
}

/** One connection of `-L`, `-D` or `-W`. Only the port goes to the gateway, so no name is ever resolved. */
export async function forward(
  { accept, reject, to }: ForwardRequest,
  link: Link,
  { client, ref }: Workload,
): Promise<void> {
  let tunnel: Duplex;
  try {
    if (!LOOPBACK.includes(to.destIP.toLowerCase()))
      throw new Error(`only the workload's own loopback can be reached, and "${to.destIP}" is not localhost`);
    tunnel = await client.dial(ref, to.destPort, { signal: link.signal });
  } catch (error) {
    link.tell(error);
    reject();
    return;
  }
  const channel = accept();
  // ssh2 reports a close only after the last byte, and all that ssh has sent must still arrive.
  const sent = finished(tunnel, { readable: false });
  const closed = new Promise((resolve) => channel.once('close', resolve));
  channel.pipe(tunnel);
  try {
    await Promise.all([sent, Promise.race([relay(tunnel, channel, link), closed])]);
  } finally {
    tunnel.destroy();
    channel.close();
    channel.unpipe().resume();
  }
}

async function relay(tunnel: Duplex, channel: ServerChannel, link: Link): Promise<void> {
  for await (const chunk of tunnel.iterator({ destroyOnReturn: false }))
    if (!(await link.send(channel, channel, chunk))) return;
  // `end` would close the other direction too.
  channel.eof();
}
