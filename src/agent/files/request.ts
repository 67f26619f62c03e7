import type { BigIntStats } from 'node:fs';
import type { IncomingHttpHeaders } from 'node:http';
import { z } from 'zod';
import { splitTarget } from '../../contract/address.js';
import { Refusal } from '../../contract/refusal.js';
import { checked } from '../../protocol/body.js';
import { MAX_PAGE_ENTRIES } from '../../protocol/files.js';
import { pathProblem } from '../../protocol/sync-format.js';
import { Problem } from './problems.js';

const path = z
  .string()
  .refine((text) => !text.includes('\0'), 'must not hold NUL')
  .refine((text) => !text.split('/').includes('..'), 'must not hold ".."')
  .refine((text) => !pathProblem(text), { error: ({ input }) => pathProblem(String(input)) });
const count = z
  .string()
  .regex(/^\d{1,15}$/, 'must be a whole number')
  .transform(Number);
const flag = z.stringbool({ truthy: ['true'], falsy: ['false'] });
const mode = z
  .string()
  .regex(/^0?[0-7]{1,3}$/, 'must be octal, and at most 777')
  .transform((text) => Number.parseInt(text, 8))
  .optional();
const upload = z.string().regex(/^[\w-]{16,128}$/, 'must be 16 to 128 letters, digits, "-" or "_"');

const op = <Name extends string, Shape extends z.ZodRawShape>(name: Name, shape: Shape) =>
  // Strict, since a PUT that ignored a misspelt `op` would empty the file.
  z.strictObject({ op: z.literal(name), ...shape });

const READS = z.discriminatedUnion('op', [
  op('read', {
    limit: count.pipe(z.number().min(1).max(MAX_PAGE_ENTRIES)).default(1000),
    continue: z.base64url().default(''),
  }),
  op('stat', { follow: flag.default(true) }),
]);
const WRITES = z.discriminatedUnion('op', [
  op('write', { mode, upload: upload.optional(), offset: count.default(0) }),
  op('append', { upload, offset: count }),
  op('cancel', { upload }),
  op('mkdir', { mode }),
  op('attributes', { mode, modified: z.iso.datetime({ offset: true }).optional() }),
  op('rename', {
    to: path.refine((text) => !text.startsWith('/'), 'must be relative'),
    replace: flag.default(false),
  }),
  op('symlink', { target: z.string() }),
]);
const REMOVAL = op('remove', { recursive: flag.default(false) });

type Query = z.output<typeof READS | typeof WRITES | typeof REMOVAL>;
export type FileRequest<Op extends Query['op'] = Query['op']> = Extract<Query, { op: Op }> & {
  readonly path: string;
  readonly headers: IncomingHttpHeaders;
};

/** `%2F` is a slash like any other, since an API server on the way decodes it. */
export function parseRequest(method: string, url: string, headers: IncomingHttpHeaders): FileRequest {
  const [target, search] = splitTarget(url);
  const given = { path: decoded(target.replace(/^\/[^/]*\/*/, '')) };
  decoded(search);
  // `timeout` is the API server's own, and kubectl sends it.
  const { timeout: _, ...query } = Object.fromEntries(new URLSearchParams(search));
  const common = { ...checked(z.object({ path }), given), headers };
  if (method === 'PUT') return { ...common, ...checked(WRITES, { op: 'write', ...query }) };
  if (method === 'DELETE') return { ...common, ...checked(REMOVAL, { op: 'remove', ...query }) };
  return { ...common, ...checked(READS, { op: 'read', ...query }) };
}

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw new Refusal(400, 'parse', 'the path and the query must be UTF-8, with "%" written as %25');
  }
}

export function etagOf({ ino, size, mtimeNs, ctimeNs }: BigIntStats): string {
  return `"${[ino, size, mtimeNs, ctimeNs].map((number) => number.toString(36)).join('-')}"`;
}

export function matches(header: string | undefined, stats: BigIntStats | undefined): boolean {
  const tags = header?.split(',').map((tag) => tag.trim()) ?? [];
  return stats !== undefined && (tags.includes('*') || tags.includes(etagOf(stats)));
}

export function checkIfMatch({ headers }: FileRequest, stats: BigIntStats | undefined): void {
  if (headers['if-match'] !== undefined && !matches(headers['if-match'], stats))
    throw new Problem(412, stats ? 'has changed since it was read' : 'does not exist');
}

/** RFC 9110, section 13.1.2: this comparison is the weak one. */
export function matchesNone({ headers }: FileRequest, stats: BigIntStats | undefined): boolean {
  return !matches(headers['if-none-match']?.replaceAll('W/', ''), stats);
}

/** For a change. */
export function checkConditions(request: FileRequest, stats: BigIntStats | undefined): void {
  checkIfMatch(request, stats);
  if (!matchesNone(request, stats)) throw new Problem(412, 'already exists');
}
