import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { parse } from 'yaml';

/** The folders of frozen fixtures, one for each release, oldest first. */
export const RELEASES = readdirSync(import.meta.dirname)
  .filter((name) => /^v\d/.test(name))
  .sort();

const TYPES = { string: String, number: Number, boolean: Boolean };
const customTags = [
  { tag: '!any', resolve: (type) => expect.any(TYPES[type]) },
  { tag: '!match', resolve: (pattern) => expect.stringMatching(new RegExp(pattern)) },
  { tag: '!exactly', collection: 'map', resolve: (map) => expect.toBeOneOf([map.toJSON()]) },
];

export const fixturePath = (release, file = '') => join(import.meta.dirname, release, file);
const read = (path) => parse(readFileSync(path, 'utf8'), { customTags });
const breaks = read(join(import.meta.dirname, 'breaks.yaml'));

/** A release's file, with what has since been changed on purpose. */
export const fixture = (release, file) => ({
  ...read(fixturePath(release, file)),
  ...breaks?.[`${release}/${file}`],
});

/** Matches what holds all of `expected`, at any depth, so that a later version may add fields and items. */
export function atLeast(expected) {
  if (Array.isArray(expected)) return expect.arrayContaining(expected.map(atLeast));
  if (expected?.constructor !== Object) return expected;
  return expect.objectContaining(
    Object.fromEntries(Object.entries(expected).map(([key, value]) => [key, atLeast(value)])),
  );
}
