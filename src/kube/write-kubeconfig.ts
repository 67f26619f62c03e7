import { existsSync, readFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { isMap, isNode, isSeq, type Node, parseDocument, stringify } from 'yaml';
import { field, jsonIn, listAt, type Manifest, textAt } from '../contract/dot-path.js';
import { replaceFile } from '../support/replace-file.js';

const EMPTY = 'apiVersion: v1\nkind: Config\n';

export interface NewContext {
  readonly name: string;
  readonly cluster: Manifest;
  /** A credential, or the name of a user that the kubeconfig has. */
  readonly user: Manifest | string;
  readonly namespace?: string | undefined;
}

type Entry = Manifest & { readonly name: string };

/** Of the cluster and the user that go with a context. It keeps them apart from the owner's own. */
export const ownName = (context: string): string => `${context}-pod-view`;

function entriesOf({ name, cluster, user, namespace }: NewContext): [list: string, entry: Entry][] {
  const own = ownName(name);
  const context = {
    cluster: own,
    user: typeof user === 'string' ? user : own,
    ...(namespace && { namespace }),
  };
  const entries: [string, Entry][] = [
    ['clusters', { name: own, cluster }],
    ['contexts', { name, context }],
  ];
  return typeof user === 'string' ? entries : [...entries, ['users', { name: own, user }]];
}

/** A kubeconfig with this context alone. */
export function kubeconfigText(context: NewContext): string {
  const lists = Object.fromEntries(entriesOf(context).map(([list, entry]) => [list, [entry]]));
  // kubectl reads YAML 1.1, where more words need quotes.
  return EMPTY + stringify({ 'current-context': context.name, ...lists }, { lineWidth: 0, version: '1.1' });
}

/** Adds the context to the first of `files`, or replaces one that was added so. Every other byte stays. Gives that file. */
export function saveContext(files: readonly string[], context: NewContext): string {
  for (const file of files.filter(existsSync)) checkNameIsFree(file, context.name);
  const file = files.find(existsSync) ?? files[0] ?? '';
  replaceFile(file, (text) =>
    entriesOf(context).reduce(
      (edited, [list, entry]) => withEntry(file, edited, list, entry),
      text.trim() ? text : EMPTY,
    ),
  );
  return file;
}

type Tokens = Readonly<Record<string, string | undefined>>;

/** Sets these keys in the config of a user's auth provider. Comments stay, and JSON stays JSON. */
export function saveTokens(file: string, user: string, tokens: Tokens): void {
  replaceFile(file, (text) => withTokens(text, user, tokens));
}

/** Throws if `saveTokens` would. The file's text stays. */
export function checkCanSaveTokens(file: string, user: string): void {
  replaceFile(file, (text) => withTokens(text, user, {}) && text);
}

function withTokens(text: string, user: string, tokens: Tokens): string {
  const document = parseDocument(text);
  const index = listAt(document.toJS(), 'users').findIndex((entry) => field(entry, 'name') === user);
  const config = document.getIn(['users', index, 'user', 'auth-provider', 'config']);
  if (document.errors.length > 0 || !isMap(config))
    throw new Error('the file must be one document, with no alias in place of the user');
  for (const [key, token] of Object.entries(tokens)) if (token) config.set(key, token);
  return jsonIn(text)
    ? `${JSON.stringify(document, null, 2)}\n`
    : document.toString({ lineWidth: 0, indentSeq: false });
}

function checkNameIsFree(file: string, name: string): void {
  const contexts = listAt(parseDocument(readFileSync(file, 'utf8')).toJS(), 'contexts');
  const namesakes = contexts.filter((entry) => field(entry, 'name') === name);
  if (namesakes.some((entry) => textAt(entry, 'context.cluster') !== ownName(name)))
    throw new Error(`${file}: has another context named "${name}"; choose a new name with --name`);
}

/** An entry is written as JSON on one line, which fits into YAML of any style, and into JSON. */
function withEntry(file: string, text: string, list: string, entry: Entry): string {
  const before = parseDocument(text);
  const root = before.contents;
  if (before.errors.length > 0 || !isMap(root))
    throw new Error(`${file}: is not one kubeconfig in YAML or JSON`);
  const json = JSON.stringify(entry);
  const newline = text.includes('\r\n') ? '\r\n' : '\n';
  const startOf = (node: Node): number => node.range?.[0] ?? 0;
  const insert = (at: number, addition: string): string => text.slice(0, at) + addition + text.slice(at);
  const insertLine = (node: Node, line: string): string =>
    insert(
      startOf(node),
      line + newline + /[ ]*$/.exec(text.slice(text.lastIndexOf('\n', startOf(node)) + 1, startOf(node))),
    );
  const replace = (node: Node, replacement: string): string => {
    const end = text.slice(0, node.range?.[1]).trimEnd().length;
    return (
      text.slice(0, Math.min(end, startOf(node))).replace(/:$/, root.flow ? ':' : ': ') +
      replacement +
      text.slice(end)
    );
  };

  const node: unknown = root.get(list, true);
  const old = isSeq(node)
    ? node.items.find((item) => isMap(item) && item.get('name') === entry.name)
    : undefined;
  let edited: string;
  if (isNode(old)) edited = replace(old, json);
  else if (isSeq(node) && node.items.length > 0)
    edited = node.flow ? insert(startOf(node) + 1, `${json},`) : insertLine(node, `- ${json}`);
  else if (isNode(node)) edited = replace(node, `[${json}]`);
  else if (root.flow)
    edited = insert(startOf(root) + 1, `"${list}":[${json}]${root.items.length > 0 ? ',' : ''}`);
  else edited = insertLine(root, `${list}: [${json}]`);

  const others = (config: Manifest): Manifest => ({
    ...config,
    [list]: listAt(config, list).filter((item) => field(item, 'name') !== entry.name),
  });
  const after = parseDocument(edited);
  const isRight =
    after.errors.length === 0 &&
    isDeepStrictEqual(others(after.toJS()), others(before.toJS())) &&
    listAt(after.toJS(), list).some((item) => JSON.stringify(item) === json);
  if (!isRight)
    throw new Error(`${file}: cannot add to "${list}" as it is written; leave out --save, and merge by hand`);
  return edited;
}
