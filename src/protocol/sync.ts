import { z } from 'zod';
import { Refusal } from '../contract/refusal.js';
import { checked, listOf, parseJson, relativePath, sourceFields } from './body.js';
import {
  HEADER_LENGTH_BYTES,
  isAgentsOwn,
  MAX_BATCH_PATHS,
  MAX_PATH_BYTES,
  MAX_SYNCED_FILES,
  pathProblem,
  SYNC_VERSION,
} from './sync-format.js';

const MAX_PATHS = 20_000;

export const filePath = relativePath(MAX_PATH_BYTES)
  .refine((path) => path !== '.', 'must name a file')
  .refine((path) => !pathProblem(path), { error: ({ input }) => pathProblem(String(input)) });

const syncedPath = filePath.refine((path) => !isAgentsOwn(path), "is the agent's own; leave it out");
const mode = z.int().min(0).max(0o777).optional();
const stamp = z.string().max(128).optional();
export const syncedFields = { sha256: z.string().regex(/^[0-9a-f]{64}$/), mode };

export const syncSchema = z.strictObject({
  files: listOf(z.strictObject({ path: syncedPath, content: z.string(), mode }), MAX_PATHS).nullish(),
  deletePaths: listOf(filePath, MAX_PATHS).nullish(),
  keepPaths: listOf(filePath, MAX_SYNCED_FILES).optional(),
  describe: z.union([z.literal(true), listOf(filePath, MAX_BATCH_PATHS)]).optional(),
  restart: z.enum(['always', 'auto', '']).nullish(),
  ...sourceFields,
});

export type SyncRequest = z.output<typeof syncSchema>;

const batchFileSchema = z.strictObject({
  path: syncedPath,
  /** Of its bytes in this batch. */
  size: z.int().min(0),
  executable: z.boolean(),
  mode,
  stamp,
  /** For a file that takes several batches. */
  part: z.strictObject({ upload: z.string().max(128), offset: z.int().min(0), last: z.boolean() }).optional(),
});

const batchHeaderSchema = z.strictObject({
  version: z.literal(
    SYNC_VERSION,
    `must be ${SYNC_VERSION}; upgrade the sluice command, or the program that sent this batch`,
  ),
  force: z.boolean().optional(),
  /** Files that the workload already has as the sender does. They count as synced from then on. */
  adopt: listOf(z.strictObject({ path: syncedPath, stamp, ...syncedFields }), MAX_BATCH_PATHS).optional(),
  files: listOf(batchFileSchema, MAX_BATCH_PATHS),
  deletePaths: listOf(filePath, MAX_BATCH_PATHS),
});

export type BatchHeader = z.output<typeof batchHeaderSchema>;
export type BatchFile = z.output<typeof batchFileSchema>;
export type Adoption = NonNullable<BatchHeader['adopt']>[number];

export interface Batch extends Omit<BatchHeader, 'files'> {
  readonly files: readonly (BatchFile & { readonly content: Buffer })[];
}

/** A batch is the header's length, the header as JSON, and then each file's bytes. */
export function decodeBatch(body: Buffer): Batch {
  const wrongLength = (): Refusal => new Refusal(400, 'parse', 'the batch is not as long as its header says');
  if (body.length < HEADER_LENGTH_BYTES) throw wrongLength();
  let end = HEADER_LENGTH_BYTES + body.readUInt32BE();
  if (end > body.length) throw wrongLength();
  const header = checked(batchHeaderSchema, parseJson(body.subarray(HEADER_LENGTH_BYTES, end)));
  const files = header.files.map((file) => {
    end += file.size;
    return Object.assign(file, { content: body.subarray(end - file.size, end) });
  });
  if (end !== body.length) throw wrongLength();
  return { ...header, files };
}
