import type { Ports } from './arguments.js';
import { type ClientFlags, connect } from './connect.js';
import { printError, printNotice } from './terminal.js';

export async function portForward(
  target: string,
  ports: Ports,
  flags: ClientFlags & { verb: string; address?: string[] },
): Promise<void> {
  const { client, ref } = await connect(target, flags);
  const options = { ...ports, addresses: flags.address, verb: flags.verb, onError: printError };
  const { address, addresses, remotePort } = await client.portForward(ref, options);
  const to = remotePort === undefined ? '' : ` -> ${remotePort}`;
  // One line unless more were asked for, since scripts read the port from it.
  for (const each of flags.address ? addresses : [address]) console.log(`Forwarding from ${each}${to}`);
  if (remotePort !== undefined && ports.remotePort === undefined && ![0, remotePort].includes(ports.port))
    printNotice(
      `The Pod does not declare port ${ports.port}, so its default port ${remotePort} is used; to choose, write LOCAL:REMOTE`,
    );
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(0));
}
