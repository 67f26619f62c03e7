import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { filesTemplate } from './agent/sync.js';
import { CLI } from './processes.js';

/** All that `sluice mcp` can use. The app is on the Service's port `tcp`, apart from the agent. */
export function sandboxTemplate(name = 'sandbox') {
  const manifest = filesTemplate(name);
  Object.assign(manifest.metadata.annotations, {
    'sluice.dev/interactive': 'main',
    'sluice.dev/tokenless-verbs': 'proxy',
  });
  manifest.spec.dataPlane.endpoints.proxy.port = 'tcp';
  return manifest;
}

/** The official client, on a `sluice mcp` that has only this server and token, or else `env`. */
async function connect(args, { url, token, env = { SLUICE_SERVER: url, SLUICE_TOKEN: token } }, options) {
  const client = new Client({ name: 'test', version: '1' }, options);
  const command = { command: process.execPath, args: [CLI, 'mcp', ...args], env, stderr: 'ignore' };
  const transport = new StdioClientTransport(command);
  await client.connect(transport);
  return {
    client,
    tools: async () => (await client.listTools()).tools,
    names: async () => (await client.listTools()).tools.map(({ name }) => name),
    async call(name, input = {}, options = undefined) {
      const { content, isError } = await client.callTool({ name, arguments: input }, options);
      return { head: content[0].text.trimEnd(), body: content[1]?.text, isError };
    },
  };
}

export async function mcpForTest(args, gateway, options) {
  const mcp = await connect(args, gateway, options);
  onTestFinished(() => mcp.client.close());
  return mcp;
}

/** For the tests of one file or group. `prepare` gives the object's name. */
export function useMcp(world, prepare) {
  const mcp = {};
  beforeAll(async () => {
    Object.assign(mcp, await connect([await prepare()], as(world)));
  });
  afterAll(() => mcp.client?.close());
  return mcp;
}

export const as = (world, user = 'owner') => ({ url: world.gateway.url, token: world.tokens[user] });
export const versionIn = ({ head }) => /version is (\S+)/.exec(head)?.[1];
export const idIn = ({ head }) => /id (\S+)/.exec(head)[1];
export const failed = (pattern) => ({ isError: true, head: expect.stringMatching(pattern) });
