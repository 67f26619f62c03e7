import { type ClientFlags, connect } from './connect.js';
import { printError } from './terminal.js';

export async function portForward(
  target: string,
  port: number,
  flags: ClientFlags & { verb: string },
): Promise<void> {
  const { client, ref } = connect(target, flags);
  const { address } = await client.portForward(ref, { port, verb: flags.verb, onError: printError });
  console.log(`Forwarding from ${address}`);
  for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(0));
}
