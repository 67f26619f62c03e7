import type { CallToolResult, McpServer, ToolAnnotations } from '@modelcontextprotocol/server';
import { z } from 'zod';
import { isInterrupted, isUnauthenticated } from '../../client/errors.js';
import { messageOf } from '../../contract/refusal.js';
import { clock } from '../../support/clock.js';
import { cutToBytes } from '../../support/text.js';

/** Many MCP clients give up on a call after 60 s. */
export const WAIT_SECONDS = 50;
export const MAX_WAIT_SECONDS = 600;
const MAX_HEAD_BYTES = 8 * 1024;
const ASK_THE_USER = 'No tool will work until the user restarts this server with a new credential.';

export const READS: ToolAnnotations = { readOnlyHint: true, openWorldHint: false };
export const CHANGES: ToolAnnotations = { readOnlyHint: false, destructiveHint: true, openWorldHint: false };
/** What a command or an app goes on to do cannot be known. */
export const RUNS: ToolAnnotations = { ...CHANGES, openWorldHint: true };

export interface Result {
  /** What Sluice has to say, a line each. */
  readonly head: readonly (string | undefined | false)[];
  /** The workload's own text. It has a block to itself, so that nothing is added to it. */
  readonly body?: string | undefined;
  readonly isError?: boolean;
}

export interface Tool {
  readonly name: string;
  register(server: McpServer): void;
}

interface Definition<Shape> {
  readonly title: string;
  readonly description: string;
  readonly annotations: ToolAnnotations;
  readonly input: Shape;
}

export function tool<Shape extends z.ZodRawShape>(
  name: string,
  { input, ...definition }: Definition<Shape>,
  run: (input: z.output<z.ZodObject<Shape, z.core.$strict>>, signal: AbortSignal) => Promise<Result>,
): Tool {
  // Strict, because a misspelt argument that is dropped changes what a call does.
  const config = { ...definition, inputSchema: z.strictObject(input) };
  return {
    name,
    register: (server) =>
      server.registerTool(name, config, async (given, { mcpReq }) =>
        toolResult(await run(given, mcpReq.signal).catch(failure)),
      ),
  };
}

export function failure(error: unknown): Result {
  // The client has already tried to renew the credential, unless the call was under way.
  const isForGood = isUnauthenticated(error) && !isInterrupted(error.answer);
  return { head: [messageOf(error), isForGood && ASK_THE_USER], isError: true };
}

function toolResult({ head, body, isError = false }: Result): CallToolResult {
  // A workload can put its own words in a head too, as an error's message or as headers.
  const lines = head.filter(Boolean).join('\n');
  const kept = cutToBytes(lines, MAX_HEAD_BYTES);
  const texts = [kept === lines ? `${lines}\n` : `${kept} [cut]\n`, ...(body ? [body] : [])];
  return { content: texts.map((text) => ({ type: 'text', text })), isError };
}

/** Its `signal` aborts when `canceled` does, or `seconds` after `start`. */
export function timeLimit(seconds: number, canceled: AbortSignal) {
  const expired = new AbortController();
  const expire = (): void => expired.abort(new Error(`there was no answer in ${seconds} s`));
  let timer: NodeJS.Timeout | undefined;
  return {
    signal: AbortSignal.any([canceled, expired.signal]),
    hasExpired: (): boolean => expired.signal.aborted,
    start(): void {
      timer = clock.setTimeout(expire, seconds * 1000);
    },
    clear: (): void => clock.clear(timer),
  };
}

export function timeoutSeconds(max = MAX_WAIT_SECONDS) {
  return z.int().min(1).max(max).default(Math.min(WAIT_SECONDS, max));
}
