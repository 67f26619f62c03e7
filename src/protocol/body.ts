import { posix } from 'node:path';
import { z } from 'zod';
import { Refusal } from '../contract/refusal.js';

/** A string of at most `maxBytes` of UTF-8, with no NUL. */
export function text(maxBytes: number): z.ZodString {
  return z
    .string()
    .refine((value) => Buffer.byteLength(value) <= maxBytes, `must be at most ${maxBytes} bytes`)
    .refine((value) => !value.includes('\0'), 'must not hold NUL');
}

/** A path that stays below where it starts, normalized and without a trailing slash. */
export function relativePath(maxBytes: number): z.ZodType<string, string> {
  return text(maxBytes)
    .refine((path) => !/\p{Surrogate}/u.test(path), 'must be valid Unicode')
    .transform((path) => posix.normalize(path).replace(/(?<=.)\/$/s, ''))
    .refine((path) => !/^(?:\/|\.\.(?:\/|$))/.test(path), 'must be relative, and stay inside the workspace');
}

/** Counts before it looks, since every bad element would cost an error of its own. */
export function listOf<Item extends z.ZodType>(
  item: Item,
  maxLength: number,
): z.ZodType<readonly z.output<Item>[]> {
  return z.array(z.unknown()).max(maxLength).pipe(z.array(item));
}

export const sourceFields = {
  sourceRevision: z.int().min(1).optional(),
  sourceDigest: z
    .string()
    .regex(/^(?:sha256:)?[0-9a-fA-F]{64}$/, 'must be 64 hex digits, with or without "sha256:"')
    .optional(),
};

export function parseJson(bytes: Uint8Array): unknown {
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch {
    throw new Refusal(400, 'parse', 'the body must be one JSON object, in UTF-8');
  }
}

/** The checked value, or a 400 that names the first field at fault. */
export function checked<Schema extends z.ZodType>(schema: Schema, value: unknown): z.output<Schema> {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const issue = parsed.error.issues[0] as z.core.$ZodIssue;
  const unknown = issue.code === 'unrecognized_keys';
  const path = z.core.toDotPath(unknown ? [...issue.path, issue.keys[0] ?? ''] : issue.path) || 'the body';
  const problem = unknown ? 'is not a field of this request' : issue.message;
  throw new Refusal(400, 'parse', 'invalid request', { quote: `${path.slice(0, 256)}: ${problem}` });
}
