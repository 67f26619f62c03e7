import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { chunksOf } from '../client/logs.js';
import { type ClientFlags, callObject } from './connect.js';
import { printAll } from './terminal.js';

interface CallFlags extends ClientFlags {
  readonly request?: string;
  readonly data?: string;
  readonly header?: readonly string[];
}

export async function call(target: string, path: string, flags: CallFlags): Promise<void> {
  const body = flags.data === undefined ? undefined : await bodyOf(flags.data);
  const method = flags.request?.toUpperCase() ?? (body === undefined ? 'GET' : 'POST');
  const headers: Record<string, string | string[]> = Object.create(null);
  for (const header of flags.header ?? []) {
    const [, name, value = ''] = /^([^:]+):(.*)$/s.exec(header) ?? [];
    if (name === undefined) throw new Error('a header must be written as "Name: value"');
    const key = name.trim().toLowerCase();
    const earlier = headers[key];
    headers[key] = earlier === undefined ? value.trim() : [earlier, value.trim()].flat();
  }
  if (body !== undefined) headers['content-type'] ??= 'application/json';
  const answer = await callObject(target, flags, (client, ref) =>
    client.call(ref, path, { method, headers, body }),
  );
  await printAll(chunksOf(answer));
}

function bodyOf(data: string): string | Promise<Buffer> {
  if (data === '@-') return buffer(process.stdin);
  return data.startsWith('@') ? readFile(data.slice(1)) : data;
}
