import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { saveContext } from '../../dist/kube/write-kubeconfig.js';
import { runSluice, scratch, write } from '../support/processes.js';

const context = (server) => ({ name: 'sluice', cluster: { server }, user: { token: 't' } });
const YAML = `# Mine
current-context: work
clusters:
- name: work   # the office
  cluster: {server: 'https://work.example/', certificate-authority: ca.pem}
contexts:
  - context: {cluster: work, user: me, namespace: team-a}
    name: work
users:
- name: me
  user: {tokenFile: token}
`;

function keepsEveryCharacter(before, after) {
  let at = 0;
  return [...before].every((character) => {
    at = after.indexOf(character, at) + 1;
    return at > 0;
  });
}

describe.each([
  ['YAML with comments', YAML],
  ['CRLF and a byte-order mark', `\ufeff${YAML.replaceAll('\n', '\r\n')}`],
  ['JSON', JSON.stringify(parse(YAML), null, 2)],
  ['JSON with no lists', '{"kind": "Config"}'],
  ['lists with no value', 'kind: Config\nclusters:\ncontexts: []\n'],
  ['a byte-order mark and no lists', '\ufeffkind: Config\n'],
])('saving into %s', (_title, text) => {
  test('only adds to it', () => {
    const after = readFileSync(saveContext([write(scratch(), 'config', text)], context('https://a')), 'utf8');
    expect(keepsEveryCharacter(text, after)).toBe(true);
    expect(parse(after).clusters[0]).toEqual({ name: 'sluice-pod-view', cluster: { server: 'https://a' } });
  });

  test('again replaces what was saved', () => {
    const file = write(scratch(), 'config', text);
    const first = readFileSync(saveContext([file], context('https://a')), 'utf8');
    expect(readFileSync(saveContext([file], context('https://b')), 'utf8')).toBe(
      first.replace('https://a', 'https://b'),
    );
  });
});

test('a context of the user’s own is not replaced', () => {
  const file = write(scratch(), 'config', YAML);
  expect(() => saveContext([file], { ...context('https://a'), name: 'work' })).toThrow('--name');
  expect(readFileSync(file, 'utf8')).toBe(YAML);
});

test('a file that is no kubeconfig is left as it was, with no lock', () => {
  const folder = scratch();
  const file = write(folder, 'config', '- a list');
  expect(() => saveContext([file], context('https://a'))).toThrow('is not one kubeconfig');
  expect([readdirSync(folder), readFileSync(file, 'utf8')]).toEqual([['config'], '- a list']);
});

test('a new file is its owner’s alone', () => {
  expect(statSync(saveContext([join(scratch(), 'new/config')], context('https://a'))).mode & 0o777).toBe(
    0o600,
  );
});

test('the printed kubeconfig leads to the view, with paths that hold anywhere', async () => {
  const folder = scratch();
  const file = write(folder, 'config', YAML.replace(', certificate-authority: ca.pem', ''));
  const { stdout } = await runSluice(['kubeconfig', 'Apps', '--kubeconfig', file, '--route', 'apiserver']);
  expect(parse(stdout)).toMatchObject({
    clusters: [
      {
        cluster: { server: 'https://work.example/apis/subresources.sluice.dev/v1alpha1/podviews/apps/proxy' },
      },
    ],
    contexts: [{ name: 'sluice', context: { namespace: 'team-a' } }],
    users: [{ user: { tokenFile: join(folder, 'token') } }],
  });
});
