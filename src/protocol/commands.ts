import { z } from 'zod';
import { cutToBytes } from '../support/text.js';
import { listOf, relativePath, text } from './body.js';
import { EXEC_STATES } from './exec-result.js';
import { COMMAND_ID, MAX_READ_BYTES, MAX_WAIT_SECONDS } from './resumable.js';

// The requests about commands that live in the agent: from a caller to the gateway, and from there to the agent.

export const COMMAND_ACTIONS: readonly unknown[] = ['detach', 'list', 'read', 'kill'];
export const MAX_TERMINAL_SIDE = 65_535;
export const MAX_RUNNING = 64;
export const MAX_ENDED = 128;
export const MAX_GROUPS = 1000;
const MAX_VARIABLES = 1000;
const MAX_ARGV_BYTES = 64 * 1024;

const id = z.string().regex(COMMAND_ID, 'must be 12 lowercase hex digits');
const offset = z.int().min(0);
const side = z.int().min(1).max(MAX_TERMINAL_SIDE);
const hash = z.string().regex(/^[0-9a-f]{16,64}$/);

export const variables = z
  .record(z.string(), z.unknown())
  .refine((env) => Object.keys(env).length <= MAX_VARIABLES, `must have at most ${MAX_VARIABLES} variables`)
  .pipe(z.record(z.string().regex(/^[A-Za-z_]\w{0,255}$/), text(64 * 1024)));

export const sessionRequestSchema = z.object({
  key: text(64).min(1),
  id: id.optional(),
  resume: z.object({ output: offset, input: offset, attempt: offset }).optional(),
  env: variables.optional(),
  size: z.object({ columns: side, rows: side }).optional(),
  waitsForOutput: z.boolean().optional(),
});

const detach = z.strictObject({
  action: z.literal('detach'),
  argv: listOf(text(MAX_ARGV_BYTES), MAX_ARGV_BYTES / 8)
    .refine(([program]) => Boolean(program), 'must start with a program')
    .refine((argv) => !cutArguments(argv, MAX_ARGV_BYTES).argvTruncated, 'must be at most 64 KiB in all'),
  workdir: relativePath(256).default('.'),
  env: variables.optional(),
  stdin: z.boolean().default(false),
  tty: z.boolean().default(false),
  timeoutSeconds: offset.default(0),
});

export const commandRequestSchema = z.discriminatedUnion('action', [
  detach,
  z.strictObject({ action: z.literal('list') }),
  z.strictObject({
    action: z.literal('read'),
    id,
    from: offset.default(0),
    maxBytes: offset.max(MAX_READ_BYTES).default(MAX_READ_BYTES),
    waitSeconds: z.number().min(0).max(MAX_WAIT_SECONDS).default(0),
  }),
  z.strictObject({ action: z.literal('kill'), id }),
]);

/** Who is asking, in hashes. */
const ownerSchema = z.object({
  user: hash,
  credential: hash,
  /** It has only the commands that this credential started. */
  isScoped: z.boolean(),
});

/** What the gateway decides about a new command. */
const termsSchema = z.object({
  id,
  maxSeconds: z.number().positive(),
  /** Its user and groups, by which a block finds it again. */
  principals: listOf(hash, 1 + MAX_GROUPS),
  isPassive: z.boolean(),
});

/** The header of the gateway's WebSocket. With no `request`, the caller speaks plain v5 and sends no `ack`. */
export const agentSessionSchema = z.object({
  owner: ownerSchema,
  terms: termsSchema,
  request: sessionRequestSchema.optional(),
});

/** `POST /commands`. */
export const agentRequestSchema = z.object({
  request: commandRequestSchema,
  owner: ownerSchema,
  terms: termsSchema.optional(),
});

const infoSchema = z.object({
  id,
  argv: listOf(z.string(), 2048),
  argvTruncated: z.boolean().optional(),
  state: z.enum(EXEC_STATES),
  exitCode: z.int().optional(),
  tty: z.boolean(),
  startedAt: z.iso.datetime(),
  finishedAt: z.iso.datetime().optional(),
});

/** A command that is not the owner's is left out, as if there were none. */
export const agentAnswerSchema = z.object({
  commands: listOf(
    infoSchema,
    // Those that have ended are also kept while a caller is attached.
    4 * (MAX_RUNNING + MAX_ENDED),
  ),
  read: z.object({ output: z.string(), missedBytes: offset, next: offset }).optional(),
});

/** `POST /running`, by which the gateway itself asks about everyone's commands. Those of `end` are killed first. */
export const censusRequestSchema = z.object({ end: z.array(hash) });
export const censusSchema = z.object({
  principals: listOf(hash, MAX_RUNNING * (1 + MAX_GROUPS)),
  isActive: z.boolean(),
});

export type Census = z.output<typeof censusSchema>;
export type CommandRequest = z.output<typeof commandRequestSchema>;
export type Owner = z.output<typeof ownerSchema>;
export type Terms = z.output<typeof termsSchema>;
export type AgentSession = z.output<typeof agentSessionSchema>;
export type AgentRequest = z.output<typeof agentRequestSchema>;
export type AgentAnswer = z.output<typeof agentAnswerSchema>;

/** As many of the arguments as fit. An empty one takes a byte. */
export function cutArguments(
  whole: readonly string[],
  maxBytes: number,
): { argv: string[]; argvTruncated?: true } {
  const argv: string[] = [];
  let room = maxBytes;
  for (const argument of whole) {
    if (room === 0) return { argv, argvTruncated: true };
    const kept = cutToBytes(argument, room);
    argv.push(kept);
    if (kept !== argument) return { argv, argvTruncated: true };
    room -= Buffer.byteLength(kept) || 1;
  }
  return { argv };
}
