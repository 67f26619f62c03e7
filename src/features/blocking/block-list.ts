import type { Logger } from 'pino';
import { z } from 'zod';
import { path, section } from '../../config/fields.js';
import { describeIssue } from '../../config/load.js';
import type { Identity } from '../../contract/caller.js';
import { Blocked, messageOf } from '../../contract/refusal.js';
import { parseDocuments, readText } from '../../support/documents.js';
import { FollowedFiles } from '../../support/followed-files.js';

/** The most that a ConfigMap holds. */
const MAX_BYTES = 1024 * 1024;
const MAX_PROBLEMS = 5;

const name = z
  .string({ error: 'must be a name; put it in quotes if it looks like a number or ends in ":"' })
  .trim()
  .min(1, 'is empty');
const names = z.array(name, { error: 'must be a list, such as [alice, bob]' }).nullish();
const listSchema = section({ users: names, groups: names });

export const blockSettings = section({
  file: path.describe('A YAML file of users and groups. It is reloaded when it changes.'),
  optional: z.boolean().default(false).describe('Take a missing file for an empty list.'),
});

/** The users and groups that may not call at all. */
export interface BlockList {
  readonly users: ReadonlySet<string>;
  readonly groups: ReadonlySet<string>;
}

export type Membership = Pick<Identity, 'user' | 'groups'>;

export function isEmpty({ users, groups }: BlockList): boolean {
  return users.size === 0 && groups.size === 0;
}

/** The refusal for someone whom the list names. */
export function blockOf(list: BlockList, { user, groups }: Membership): Blocked | undefined {
  if (list.users.has(user)) return new Blocked(`the user "${user}" is blocked`);
  const group = groups.find((name) => list.groups.has(name));
  return group === undefined ? undefined : new Blocked(`the group "${group}" is blocked`);
}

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

export type BlockFile = FollowedFiles<BlockList>;

export function loadBlockFile({ file, optional }: z.output<typeof blockSettings>): Promise<BlockFile> {
  const read = (): Promise<string> =>
    readText(file).catch((error: Error) => {
      if (optional && error.cause === 'ENOENT') return '';
      throw error;
    });
  return FollowedFiles.load(read, (text) => parseBlockList(text, file)).catch((error: unknown) => {
    throw new Error(`block.file: ${messageOf(error)}`);
  });
}

export function followBlockFile(file: BlockFile, log: Logger): void {
  file.follow(
    ({ users, groups }) =>
      log.info({ users: users.size, groups: groups.size }, 'the block list was reloaded'),
    (error) => log.error({ error }, 'keeping the last block list'),
  );
}
