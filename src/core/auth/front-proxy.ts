import querystring from 'node:querystring';
import { type UserCaller, userCaller } from '../../contract/caller.js';
import { field, jsonIn, type Manifest } from '../../contract/dot-path.js';

/** What the API server publishes about the proxy that speaks for its users. Header names are in lowercase. */
export interface FrontProxyRules {
  readonly ca: string;
  /** Empty allows any name that the CA has signed. */
  readonly allowedNames: readonly string[];
  readonly userHeaders: readonly string[];
  readonly uidHeaders: readonly string[];
  readonly groupHeaders: readonly string[];
  readonly extraPrefixes: readonly string[];
}

export function frontProxyRules(configMap: Manifest | undefined): FrontProxyRules {
  const entry = (key: string): unknown => field(field(configMap, 'data'), `requestheader-${key}`);
  const list = (key: string): string[] => {
    const value = jsonIn(String(entry(key) || '[]'));
    // Read as empty, a broken list of names would allow them all.
    if (value !== null && !Array.isArray(value)) throw new Error(`requestheader-${key} is not a JSON list`);
    return value?.map(String) ?? [];
  };
  const headers = (key: string): string[] => list(key).map((name) => name.toLowerCase());
  const ca = entry('client-ca-file');
  if (typeof ca !== 'string' || ca.trim() === '') throw new Error('requestheader-client-ca-file is not set');
  return {
    ca,
    allowedNames: list('allowed-names'),
    userHeaders: headers('username-headers'),
    uidHeaders: headers('uid-headers'),
    groupHeaders: headers('group-headers'),
    extraPrefixes: headers('extra-headers-prefix'),
  };
}

interface Headers {
  readonly names: readonly string[];
  all(name: string): string[];
}

/** The user in a request's headers. They must be kept apart and not joined, since a group's name may hold a comma. */
export function userIn(headers: Headers, rules: FrontProxyRules): UserCaller | undefined {
  const values = (names: readonly string[]): string[] =>
    names.flatMap((name) => headers.all(name)).map((value) => Buffer.from(value, 'latin1').toString());
  const user = values(rules.userHeaders).find(Boolean);
  if (user === undefined) return undefined;

  const extra = [...new Set(headers.names)].sort().flatMap((name) => {
    const prefix = rules.extraPrefixes.find((prefix) => name.startsWith(prefix));
    return prefix === undefined
      ? []
      : [[querystring.unescape(name.slice(prefix.length)), values([name])] as const];
  });
  return userCaller({
    user,
    uid: values(rules.uidHeaders)[0],
    groups: values(rules.groupHeaders),
    extra: Object.fromEntries(extra),
  });
}
