import { randomUUID } from 'node:crypto';
import type { InstanceIndex } from '../protocol/index-document.js';
import { COMMAND_ID, type CommandInfo, MAX_READ_BYTES, MAX_WAIT_SECONDS } from '../protocol/resumable.js';
import { clock } from '../support/clock.js';
import { hasStatus, isTransient, notRunningIn, SluiceError } from './errors.js';
import { retrying } from './exec.js';
import { findOffer } from './offers.js';
import { type CallOptions, type InstanceRef, PASSIVE, postOf, type RestClient } from './rest-client.js';

const CALL_TIMEOUT_MS = 20_000;

export interface StartOptions {
  readonly env?: Readonly<Record<string, string>> | undefined;
  readonly workdir?: string | undefined;
  /** Keeps its stdin open, for whoever attaches. */
  readonly stdin?: boolean | undefined;
  readonly tty?: boolean | undefined;
  /** Default: the longest that the gateway allows. */
  readonly timeoutSeconds?: number | undefined;
  /** Told when it runs in the oldest of several replicas. */
  readonly onWarning?: ((message: string) => void) | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface ReadOutputOptions {
  /** The offset to read from. Default: the start. */
  readonly from?: number | undefined;
  /** Of more than this, only the end is given. The default and the most is 1 MiB. */
  readonly maxBytes?: number | undefined;
  /** How long to wait first for the command to end. */
  readonly waitSeconds?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface CommandOutput {
  readonly command: CommandInfo;
  /** stdout and stderr, in the order that they were written. */
  readonly output: Buffer;
  /** How much lay between `from` and `output`. */
  readonly missedBytes: number;
  /** The `from` for the next read. */
  readonly next: number;
}

/** Those that may have a command, oldest first. */
export type Agents = readonly [InstanceRef, ...InstanceRef[]];

export function agentsOf(index: InstanceIndex, ref: InstanceRef): Agents {
  const { summary, component, ref: found } = findOffer(index, ref, 'exec');
  const needs = 'a command that outlasts its call needs';
  if (summary.pods)
    throw new SluiceError(
      `${needs} the agent, and ${ref.name} is reached without it; \`sluice inject\` adds it`,
      501,
    );
  if (found.replica) return [found];
  const { replicas = [] } = (component ? index.components[component] : index) ?? {};
  const [first = 'oldest', ...others] = replicas;
  if (others.length === 0) return [{ ...found, replica: 'oldest' }];
  return [{ ...found, replica: first }, ...others.map((replica) => ({ ...found, replica }))];
}

/** Asks one agent after another, until one has the command. */
export async function findCommand<Result>(
  agents: readonly InstanceRef[],
  id: string,
  ask: (agent: InstanceRef) => Promise<Result>,
): Promise<Result> {
  let failure: unknown;
  if (!COMMAND_ID.test(id))
    throw new SluiceError(
      `"${id}" is no command's id, which is 12 hex digits; \`sluice ps\` lists them`,
      404,
    );
  for (const agent of agents) {
    try {
      return await ask(agent);
    } catch (error) {
      if (!hasStatus(error, 404, 502)) throw error;
      if (!hasStatus(failure, 502)) failure = error;
    }
  }
  throw failure;
}

export async function startCommand(
  gateway: RestClient,
  agents: Agents,
  argv: readonly string[],
  { env, workdir, stdin, tty, timeoutSeconds, onWarning, signal }: StartOptions,
): Promise<CommandInfo> {
  // The gateway prefers a replica that is ready, as it does for a session.
  const agent = agents.length > 1 ? { ...agents[0], replica: 'oldest' } : agents[0];
  if (agents.length > 1) onWarning?.(`there are ${agents.length} replicas, and the command runs in only one`);
  const request = { action: 'detach', argv, env, workdir, stdin, tty, timeoutSeconds };
  const headers = { 'Idempotency-Key': randomUUID() };
  return (await act<{ command: CommandInfo }>(gateway, agent, request, { headers, signal })).command;
}

/** It wakes nothing: a suspended workload has no commands. */
export async function listCommands(
  gateway: RestClient,
  agents: readonly InstanceRef[],
  signal: AbortSignal | undefined,
): Promise<CommandInfo[]> {
  const lists = agents.map((agent) =>
    act<{ commands: CommandInfo[] }>(gateway, agent, { action: 'list' }, { headers: PASSIVE, signal }).catch(
      (error: unknown) => {
        if (notRunningIn(error)) return { commands: [] };
        throw error;
      },
    ),
  );
  return (await Promise.all(lists)).flatMap(({ commands }) => commands);
}

export async function keepsCommands(
  gateway: RestClient,
  agent: InstanceRef,
  signal: AbortSignal | undefined,
): Promise<true> {
  await act(gateway, agent, { action: 'list' }, { signal });
  return true;
}

export async function killCommand(
  gateway: RestClient,
  agent: InstanceRef,
  id: string,
  signal: AbortSignal | undefined,
): Promise<CommandInfo> {
  return (await act<{ command: CommandInfo }>(gateway, agent, { action: 'kill', id }, { signal })).command;
}

export async function readOutput(
  gateway: RestClient,
  agent: InstanceRef,
  id: string,
  { from, maxBytes = MAX_READ_BYTES, waitSeconds = 0, signal }: ReadOutputOptions,
): Promise<CommandOutput> {
  const deadline = clock.now() + waitSeconds * 1000;
  for (;;) {
    const leftSeconds = Math.max(0, deadline - clock.now()) / 1000;
    const bounds = {
      maxBytes: Math.min(maxBytes, MAX_READ_BYTES),
      waitSeconds: Math.min(leftSeconds, MAX_WAIT_SECONDS),
    };
    const request = { action: 'read', id, from, ...bounds };
    const read = await act<Omit<CommandOutput, 'output'> & { output: string }>(gateway, agent, request, {
      signal,
    });
    if (read.command.state !== 'running' || leftSeconds <= MAX_WAIT_SECONDS)
      return { ...read, output: Buffer.from(read.output, 'base64') };
  }
}

export function isOlderGateway(error: unknown): boolean {
  return (
    hasStatus(error, 400) && /offer the subprotocol|must be start, poll, cancel or run/.test(error.message)
  );
}

export function explainOlderGateway(error: unknown): never {
  if (!isOlderGateway(error)) throw error;
  throw new SluiceError(
    'this gateway is too old for commands that outlast their call, or that have variables',
    501,
  );
}

/** Every action can be repeated, so it goes through a restart of the gateway. */
function act<Answer>(
  gateway: RestClient,
  agent: InstanceRef,
  request: { readonly action: string; readonly id?: string; readonly waitSeconds?: number },
  { headers, signal }: CallOptions,
): Promise<Answer> {
  const timeoutMs = CALL_TIMEOUT_MS + (request.waitSeconds ?? 0) * 1000;
  const options = { ...postOf(request, headers), signal, timeoutMs };
  const mayRetry = (error: unknown): boolean =>
    isTransient(error) && !signal?.aborted && !notRunningIn(error) && !isAgentFull(error);
  return retrying(() => gateway.json<Answer>(agent, 'exec', options), mayRetry).catch(explainOlderGateway);
}

function isAgentFull(error: unknown): boolean {
  return hasStatus(error, 429) && error.step === 'relay';
}
