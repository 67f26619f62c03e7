import fc from 'fast-check';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { parseBlockList } from '../../../dist/features/blocking/block-list.js';

const parse = (text) => parseBlockList(text, 'block.yaml');
const listOf = (users, groups) => ({ users: new Set(users), groups: new Set(groups) });

test.each([
  ['CRLF', 'users:\r\n  - alice\r\ngroups:\r\n  - system:nodes\r\n'],
  ['JSON', '{"users": ["alice"], "groups": ["system:nodes"]}'],
  ['several documents, some empty', '---\nusers: [alice]\n---\n---\ngroups: [system:nodes]\n---\n'],
  ['a pasted no-break space', 'users:\n- alice\u00a0\ngroups: [system:nodes]\n'],
])('a list with %s is read', (_name, text) => {
  expect(parse(text)).toEqual(listOf(['alice'], ['system:nodes']));
});

test.each(['', '\n', '# no one\n', 'users:\ngroups:\n', 'users: []'])('%j is an empty list', (text) => {
  expect(parse(text)).toEqual(listOf([], []));
});

test.each([
  ['user: [alice]', /user: unknown key.*users, groups/],
  ['users: alice', /users: must be a list/],
  ['users: [007]', /users\[0\]: .*put it in quotes/],
  ['groups: [""]', /groups\[0\]: is empty/],
  ['- alice', /must have the keys "users" and "groups"/],
  ['users: [alice', /block.yaml: line 1/],
  ['users: [a]\nusers: [b]', /block.yaml: line 2/],
])('%j is refused with its cause', (text, cause) => {
  expect(() => parse(text)).toThrow(cause);
});

test('a list of over 1 MiB is refused', () => {
  expect(() => parse('#'.repeat(2 ** 20 + 1))).toThrow('over 1 MiB');
});

test('any names are read as they were written', () => {
  const names = fc.array(fc.stringMatching(/^[!-~]{1,20}$/));
  const property = fc.property(names, names, (users, groups) => {
    expect(parse(stringify({ users, groups }))).toEqual(listOf(users, groups));
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});
