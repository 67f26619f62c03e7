import { buffer } from 'node:stream/consumers';
import { z } from 'zod';
import { hasStatus } from '../../client/errors.js';
import { checkNotHome } from '../../client/files/calls.js';
import type { RemoteFiles } from '../../client/files/remote-files.js';
import type { FileInfo } from '../../protocol/files.js';
import { Semaphore } from '../../support/semaphore.js';
import {
  type End,
  encoding,
  fromWholeCharacter,
  isText,
  MAX_BYTES,
  roomFor,
  toWholeCharacter,
} from './output.js';
import { CHANGES, READS, type Tool, tool } from './tool.js';

const MAX_EDIT_BYTES = 8 * 1024 * 1024;
const HOW_TO_REPLACE =
  'Nothing was written. To change it, use edit_file, or read all of it with read_file and pass the version that you get. For a new file, leave version out.';

const path = z.string().min(1).describe('Relative to the working directory, or absolute and inside it.');
const text = z.string().refine((given) => !/\p{Surrogate}/u.test(given), 'must be valid Unicode');

export function readTool(files: RemoteFiles): Tool {
  return tool(
    'read_file',
    {
      title: 'Read a file',
      description: `Reads a file in the workload. One of over ${MAX_BYTES / 1024} KiB comes in parts, and each part says where the next begins.`,
      annotations: READS,
      input: {
        path,
        offset: z.int().default(0).describe('The byte to start at. A negative one counts from the end.'),
        encoding: encoding.describe('Use base64 for a file that is not text.'),
      },
    },
    async ({ path, offset, encoding }, signal) => {
      const from = offset < 0 ? Math.max(0, (await files.stat(path, { signal })).size + offset) : offset;
      const end = from + roomFor(encoding) - 1;
      const { body, size, etag } = await files.read(path, { start: from, end, signal });
      let part: End = { bytes: await buffer(body), cutBytes: from };
      if (from > size) throw new Error(`the offset is past the end of the file, which has ${size} bytes`);
      if (encoding === 'utf8') {
        const bytes = from + part.bytes.length < size ? toWholeCharacter(part.bytes) : part.bytes;
        part = fromWholeCharacter({ bytes, cutBytes: from });
        if (!isText(part.bytes))
          throw new Error(`the file's ${size} bytes are not UTF-8 text; read them with the encoding base64`);
      }
      const [start, next] = [part.cutBytes, part.cutBytes + part.bytes.length];
      // A part has no version, and so `write_file` will not take it for the file.
      const head =
        start === 0 && next === size
          ? [`The whole file, ${size} bytes. ${versionOf(etag)}`]
          : [
              `Only a PART of the file: bytes ${start} to ${next} of ${size}. Never write it back as the file.`,
              next < size && `For the next part, read with offset=${next}`,
            ];
      return { head, body: part.bytes.toString(encoding) };
    },
  );
}

export function listTool(files: RemoteFiles): Tool {
  return tool(
    'list_files',
    {
      title: 'List a directory',
      description:
        'Lists one directory in the workload, by name. A directory ends in /, a file has its size in bytes, and a link has its target.',
      annotations: READS,
      input: {
        path: path.default('.'),
        skip: z
          .int()
          .min(0)
          .max(1_000_000)
          .default(0)
          .describe('How many entries to leave out at the start.'),
      },
    },
    async ({ path, skip }, signal) => {
      let [body, bytes, count] = ['', 0, 0];
      for await (const entry of files.list(path, { signal })) {
        const line = count < skip ? '' : `${lineOf(entry)}\n`;
        bytes += Buffer.byteLength(line);
        if (bytes > MAX_BYTES)
          return { head: [`Only a PART of the directory. For the next part, list with skip=${count}`], body };
        body += line;
        count++;
      }
      return { head: [`Entries: ${count}`, skip > 0 && `The first ${skip} are left out.`], body };
    },
  );
}

function lineOf({ name, type, size, target = '' }: FileInfo): string {
  // So that a name cannot pass for two entries.
  const shown = (raw: string): string => (/[\p{Cc}"]/u.test(raw) ? JSON.stringify(raw) : raw);
  const rest = { directory: '/', file: `\t${size}`, symlink: `\t-> ${shown(target)}`, other: '\t(special)' };
  return shown(name) + rest[type];
}

export function writeTool(files: RemoteFiles): Tool {
  return tool(
    'write_file',
    {
      title: 'Write a file',
      description:
        'Writes a whole file in the workload, and makes its directories. To replace a file that exists, pass its version. Then nothing is written if someone has changed it meanwhile.',
      annotations: { ...CHANGES, idempotentHint: true },
      input: {
        path,
        content: text.describe('All that the file will hold.'),
        version: z
          .string()
          .min(1)
          .optional()
          .describe('From your last read_file or write_file of this file. Leave it out for a new file.'),
        overwrite: z
          .boolean()
          .default(false)
          .describe('In place of version: discard whatever the file holds. Never after reading only a part.'),
        encoding: encoding.describe('That of content.'),
      },
    },
    async ({ path, content, version, overwrite, encoding }, signal) => {
      checkNotHome(path);
      // Node would skip what it cannot decode.
      if (encoding === 'base64' && !z.base64().safeParse(content.replace(/\s/g, '')).success)
        throw new Error('the content is not base64');
      const bytes = Buffer.from(content, encoding);
      const ifMatch = version && `"${version}"`;
      const ifNoneMatch = version || overwrite ? undefined : '*';
      const { etag } = await files.write(path, bytes, { ifMatch, ifNoneMatch, signal }).catch((error) => {
        throw hasStatus(error, 412) ? new Error(`${error.message}. ${HOW_TO_REPLACE}`) : error;
      });
      return { head: [`Wrote ${bytes.length} bytes. ${versionOf(etag)}`] };
    },
  );
}

/** The way to change a file that is too large to read whole. */
export function editTool(files: RemoteFiles): Tool {
  // A model sends several edits of one file at once, and all but the first would find it changed.
  const turns = new Semaphore(1);
  return tool(
    'edit_file',
    {
      title: 'Edit a file',
      description: 'Replaces one piece of a text file in the workload, and leaves the rest as it is.',
      annotations: CHANGES,
      input: {
        path,
        oldText: text.min(1).describe('Exactly as it is in the file, where it must occur once.'),
        newText: text,
      },
    },
    ({ path, oldText, newText }, signal) =>
      turns.run(async () => {
        const { body, size, etag } = await files.read(path, { end: MAX_EDIT_BYTES - 1, signal });
        const bytes = await buffer(body);
        if (size > MAX_EDIT_BYTES)
          throw new Error(`the file has over ${MAX_EDIT_BYTES} bytes, too many to edit`);
        if (!isText(bytes)) throw new Error('the file is not UTF-8 text');
        await files.write(path, replaceOnce(bytes.toString(), oldText, newText), { ifMatch: etag, signal });
        return { head: ['Replaced it.'] };
      }),
  );
}

function replaceOnce(whole: string, oldText: string, newText: string): string {
  // A model writes LF, whatever the file has.
  const isCrlf = whole.includes('\r\n') && !/(?<!\r)\n/.test(whole);
  const asInFile = (given: string): string => (isCrlf ? given.replace(/\r?\n/g, '\r\n') : given);
  const old = asInFile(oldText);
  const at = whole.indexOf(old);
  if (at < 0) throw new Error('oldText is not in the file; nothing was changed');
  if (whole.includes(old, at + 1))
    throw new Error('oldText is in the file more than once; give more of the text around it');
  return whole.slice(0, at) + asInFile(newText) + whole.slice(at + old.length);
}

/** Without the ETag's quotes, which a model would drop or double. */
function versionOf(etag: string): string {
  return `Its version is ${etag.replaceAll('"', '')}`;
}
