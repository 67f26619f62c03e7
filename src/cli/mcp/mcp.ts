import { McpServer } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { type ClientFlags, callObject } from '../connect.js';
import { printNotice, printWarning } from '../terminal.js';
import { chooseTools } from './choose-tools.js';

interface McpFlags extends ClientFlags {
  readonly verb: string;
}

/** An MCP server on stdio, for one object. Stdout is the protocol's alone. */
export async function mcp(target: string, flags: McpFlags, version: string): Promise<void> {
  const workload = await callObject(target, flags, async (client, ref) => ({
    client,
    ref,
    index: await client.describe(ref, { check: true }),
  }));
  const { tools, missing } = await chooseTools(workload, flags.verb);
  if (tools.length === 0) throw new Error(`there is no tool to offer. ${missing.join(' ')}`);
  for (const line of missing) printNotice(line);

  const instructions = [
    `These tools work in "${workload.index.name}", a remote workload, and not on the user's machine. Paths are relative to its working directory.`,
    ...missing,
  ].join('\n');
  const createServer = (): McpServer => {
    const capabilities = { tools: { listChanged: false } };
    const server = new McpServer({ name: 'sluice', version }, { instructions, capabilities });
    for (const tool of tools) tool.register(server);
    return server;
  };
  // Every ending closes the server, which cancels its calls. An exit at once would leave their commands running.
  process.stdout.removeAllListeners('error');
  process.stderr.on('error', () => {});
  const served = serveStdio(createServer, { onerror: ({ message }) => printWarning(message) });
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, () => served.close());
}
