import { randomBytes } from 'node:crypto';
import { sha256 } from '../../contract/caller.js';
import type { Revocable } from './revocations/revocation-list.js';

// No token is stored. So its id holds its times, and a checksum that tells whose it is. Neither needs a secret:
// whoever makes up an id can only write to their own list.

const ID = /^(([0-9a-z]{1,9})-([0-9a-z]{1,6})-[0-9a-f]{12})([0-9a-f]{8})$/;

export function newId({ list, issuedAt, expiresAt }: Omit<Revocable, 'id'>): string {
  const times = [issuedAt, Math.max(0, expiresAt - issuedAt)].map((ms) => Math.ceil(ms).toString(36));
  const start = [...times, randomBytes(6).toString('hex')].join('-');
  return start + checksumOf(list, start);
}

/** Undefined unless it is of a token of that list's user. */
export function parseId(id: string, list: string): Revocable | undefined {
  const [, start = '', from = '', lifetime = '', checksum] = ID.exec(id) ?? [];
  if (checksum !== checksumOf(list, start)) return undefined;
  const issuedAt = Number.parseInt(from, 36);
  return { list, id, issuedAt, expiresAt: issuedAt + Number.parseInt(lifetime, 36) };
}

function checksumOf(list: string, start: string): string {
  return sha256(`${list} ${start}`).slice(0, 8);
}
