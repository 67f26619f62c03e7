import { z } from 'zod';
import { section } from '../../config/fields.js';
import { describeIssue } from '../../config/load.js';
import { parseDocuments } from '../../support/documents.js';
import type { BlockList } from './block.js';

/** The most that a ConfigMap holds. */
const MAX_BYTES = 1024 * 1024;
const MAX_PROBLEMS = 5;

const name = z
  .string({ error: 'must be a name; put it in quotes if it looks like a number or ends in ":"' })
  .trim()
  .min(1, 'is empty');
const names = z.array(name, { error: 'must be a list, such as [alice, bob]' }).nullish();
const listSchema = section({ users: names, groups: names });

/** The file that `block.file` names. Several documents add up, and none is an empty list. */
export function parseBlockList(text: string, file: string): BlockList {
  if (Buffer.byteLength(text) > MAX_BYTES) throw new Error(`${file}: is over 1 MiB`);
  const lists = parseDocuments(text, file).map((document) => {
    const { data, error } = listSchema.safeParse(document, {
      error: () => 'must have the keys "users" and "groups", or one of them',
    });
    if (data) return data;
    throw new Error(`${file}: ${error.issues.flatMap(describeIssue).slice(0, MAX_PROBLEMS).join('. ')}`);
  });
  return {
    users: new Set(lists.flatMap(({ users }) => users ?? [])),
    groups: new Set(lists.flatMap(({ groups }) => groups ?? [])),
  };
}
