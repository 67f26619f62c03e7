import { randomUUID } from 'node:crypto';
import { z } from 'zod';
import { sha256 } from '../contract/caller.js';
import type { ExecVerb } from '../contract/contract.js';
import { MAX_OUTPUT_BYTES, MAX_TIMEOUT_SECONDS } from '../contract/exec.js';
import type { ObjectRef } from '../contract/object-ref.js';
import { Refusal } from '../contract/refusal.js';
import { cutToBytes } from '../support/text.js';
import { checked, listOf, relativePath, sourceFields, text } from './body.js';
import { EXEC_STATES, type ExecResult } from './exec-result.js';

export const MAX_EXEC_BODY_BYTES = 512 * 1024;

export const MAX_ARGUMENTS = 64;
export const MAX_ARGUMENT_BYTES = 4096;

const argv = listOf(text(MAX_ARGUMENT_BYTES), MAX_ARGUMENTS).refine(
  ([program]) => Boolean(program),
  'must start with a program',
);
const requestID = text(128);
const sessionID = z.string().regex(/^[0-9a-f]{32}$/, 'must be 32 lowercase hex digits');
const workdir = relativePath(256).default('.');

/** What a caller sends to the gateway. */
const requestSchema = z.discriminatedUnion(
  'action',
  [
    z.strictObject({
      action: z.enum(['start', 'run']),
      requestID: requestID.optional(),
      argv,
      workdir,
      timeoutSeconds: z.int().min(0).default(0),
      ...sourceFields,
    }),
    z.strictObject({ action: z.enum(['poll', 'cancel']), requestID: requestID.optional(), sessionID }),
  ],
  {
    error: (issue) =>
      issue.code === 'invalid_union'
        ? 'must be start, poll, cancel, run, detach, list, read or kill'
        : undefined,
  },
);

const session = { sessionID, requestID: requestID.default(''), callerKey: text(256).min(1) };
const agentStartSchema = z.strictObject({
  action: z.literal('start'),
  ...session,
  requestID: requestID.min(1),
  fingerprint: text(256).min(1),
  argv,
  workDir: workdir,
  timeoutMs: z
    .int()
    .min(0)
    .max(MAX_TIMEOUT_SECONDS * 1000)
    .default(0),
  maxOutputBytes: z.int().min(0).max(MAX_OUTPUT_BYTES).default(0),
  ...sourceFields,
});

/** What the gateway sends to an agent, which refuses any other field. */
export const agentMessageSchema = z.discriminatedUnion('action', [
  agentStartSchema,
  z.strictObject({ action: z.enum(['poll', 'cancel']), ...session }),
]);

const agentResultSchema = z.object({
  // Another than was asked for, if two components share an agent and a key.
  sessionID: sessionID.optional().catch(undefined),
  requestID: requestID.nullish(),
  state: z.enum(EXEC_STATES),
  exitCode: z.int().nullish(),
  stdout: z.string().nullish(),
  stderr: z.string().nullish(),
  truncated: z.boolean().nullish(),
  invalidUtf8: z.boolean().nullish(),
});

export type AgentMessage = z.output<typeof agentMessageSchema>;
export type AgentStart = z.output<typeof agentStartSchema>;

export interface ExecScope {
  readonly callerKey: string;
  readonly ref: ObjectRef;
  readonly component: string;
  readonly verb: ExecVerb;
}

/** The first message for the agent, and whether the caller waits for the command's end. */
export function toAgentMessage(
  body: unknown,
  idempotencyKey: string | undefined,
  { callerKey, ref, component, verb }: ExecScope,
): { message: AgentMessage; wait: boolean } {
  const request = checked(requestSchema, body);
  if ('sessionID' in request) {
    const { action, sessionID, requestID = '' } = request;
    return { message: { action, sessionID, requestID, callerKey }, wait: false };
  }
  if (request.timeoutSeconds > verb.maxTimeoutSeconds) {
    throw invalid(`timeoutSeconds: must be at most ${verb.maxTimeoutSeconds}`);
  }
  const wait = request.action === 'run';
  const key = idempotencyKey || (wait ? request.requestID || randomUUID() : undefined);
  if (key === undefined) throw invalid('start needs the header Idempotency-Key');
  if (!requestID.safeParse(key).success) throw invalid('Idempotency-Key: must be at most 128 bytes');
  if (request.requestID && request.requestID !== key)
    throw invalid('requestID: must equal the header Idempotency-Key');

  const command = {
    argv: request.argv,
    workDir: request.workdir,
    timeoutMs: (request.timeoutSeconds || verb.maxTimeoutSeconds) * 1000,
    maxOutputBytes: verb.maxOutputBytes,
    sourceRevision: request.sourceRevision,
    sourceDigest: request.sourceDigest,
  };
  // Derived and not stored, so that every replica arrives at the same session.
  const identity = [callerKey, ref.workspace, ref.kind.resource, ref.name, component, key];
  const sessionID = sha256(identity.join('\0')).slice(0, 32);
  const fingerprint = sha256(JSON.stringify(command));
  return {
    message: { action: 'start', sessionID, requestID: key, callerKey, fingerprint, ...command },
    wait,
  };
}

/** An agent's answer within the contract's bounds, whatever the agent made of them. Undefined if it is no answer. */
export function boundedResult(
  answer: unknown,
  message: AgentMessage,
  maxOutputBytes: number,
): ExecResult | undefined {
  const { data } = agentResultSchema.safeParse(answer);
  if (!data) return undefined;
  const [wholeStdout, wholeStderr] = [data.stdout ?? '', data.stderr ?? ''];
  const stdout = cutToBytes(wholeStdout, maxOutputBytes);
  const stderr = cutToBytes(wholeStderr, maxOutputBytes - Buffer.byteLength(stdout));
  return {
    sessionID: data.sessionID ?? message.sessionID,
    requestID: message.requestID || (data.requestID ?? ''),
    state: data.state,
    exitCode: data.exitCode ?? undefined,
    stdout: stdout || undefined,
    stderr: stderr || undefined,
    truncated: data.truncated || stdout !== wholeStdout || stderr !== wholeStderr || undefined,
    invalidUtf8: data.invalidUtf8 || undefined,
  };
}

function invalid(problem: string): Refusal {
  return new Refusal(400, 'parse', `invalid request: ${problem}`);
}
