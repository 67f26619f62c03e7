import { type ClientFlags, connect } from './connect.js';
import { printError } from './terminal.js';

export async function portForward(
  target: string,
  port: number,
  flags: ClientFlags & { verb: string; address?: string[] },
): Promise<void> {
  const { client, ref } = connect(target, flags);
  const options = { port, addresses: flags.address, verb: flags.verb, onError: printError };
  const { address, addresses } = await client.portForward(ref, options);
  // One line unless more were asked for, since scripts read the port from it.
  for (const each of flags.address ? addresses : [address]) console.log(`Forwarding from ${each}`);
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(0));
}
