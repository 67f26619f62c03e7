import type { Logger } from 'pino';
import { z } from 'zod';
import { path, section } from '../../config/fields.js';
import { messageOf } from '../../contract/refusal.js';
import { readText } from '../../support/documents.js';
import { FollowedFiles } from '../../support/followed-files.js';
import type { BlockList } from './block.js';
import { parseBlockList } from './block-list.js';

export const blockSettings = section({
  file: path.describe('A YAML file of users and groups. It is reloaded when it changes.'),
  optional: z.boolean().default(false).describe('Take a missing file for an empty list.'),
});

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
