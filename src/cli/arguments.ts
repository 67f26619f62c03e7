import { isIP } from 'node:net';
import { InvalidArgumentError } from 'commander';
import { isLabel, isVerbName } from '../contract/names.js';

export function wholeNumber(max = Number.MAX_SAFE_INTEGER): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(
      `It must be a whole number${max < Number.MAX_SAFE_INTEGER ? ` up to ${max}` : ''}.`,
    );
  };
}
export const port = wholeNumber(65_535);

export interface Ports {
  readonly port: number;
  readonly remotePort?: number | string;
}

/** `PORT` or `[LOCAL]:REMOTE`. */
export function ports(text: string): Ports {
  const [, local, remote] = /^([^:]*):(.*)$/s.exec(text) ?? [];
  if (remote === undefined) return { port: port(text) };
  const remotePort = /^\d+$/.test(remote) ? port(remote) : remote;
  if (remotePort === 0 || !isLabel(remote))
    throw new InvalidArgumentError("REMOTE must be a number from 1 to 65535, or a port's name.");
  return { port: port(local || '0'), remotePort };
}

/** In seconds. */
export function duration(text: string): number {
  const [, days = 0, hours = 0, minutes = 0, seconds = 0] =
    /^(?:(\d+)d)?(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?$/i.exec(text) ?? [];
  const total = ((Number(days) * 24 + Number(hours)) * 60 + Number(minutes)) * 60 + Number(seconds);
  if (total > 0 && Number.isSafeInteger(total)) return total;
  throw new InvalidArgumentError('It must be a time with units, such as 90s, 30m, 1h30m or 2d.');
}

export function addresses(text: string, earlier: string[] = []): string[] {
  const hosts = text.split(',').map((host) =>
    host
      .trim()
      .toLowerCase()
      .replace(/^\[(.*)\]$/, '$1'),
  );
  if (hosts.every((host) => host === 'localhost' || isIP(host))) return [...earlier, ...hosts];
  throw new InvalidArgumentError('Each must be an IP address or localhost.');
}

export function verbs(text: string, earlier: string[] = []): string[] {
  const names = text.split(',').map((name) => name.trim());
  if (names.every(isVerbName)) return [...new Set([...earlier, ...names])];
  throw new InvalidArgumentError('Each must be the name of a verb, such as log or exec.');
}

export function namespaces(text: string, earlier: string[] = []): string[] {
  const names = text.split(',').map((name) => name.trim());
  if (names.every(isLabel)) return [...new Set([...earlier, ...names])];
  throw new InvalidArgumentError('Each must be the name of a namespace.');
}

/** For a flag that may be repeated. */
export function variable(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, value] = /^([A-Za-z_]\w*)=(.*)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined)
    throw new InvalidArgumentError('It must be like NAME=value.');
  return { ...earlier, [name]: value };
}
