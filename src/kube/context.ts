import { isRecord } from '../contract/dot-path.js';
import { parseDocuments } from '../support/documents.js';
import { Section, type Warn } from './section.js';

const FILE_FIELDS = [
  'apiVersion',
  'kind',
  'preferences',
  'clusters',
  'users',
  'contexts',
  'current-context',
  'extensions',
];

/** The parts of a kubeconfig that are in use. As in kubectl, the rest is not checked. */
export interface Context {
  /** Absent for a Pod's service account. */
  readonly name?: string;
  readonly cluster: Section;
  readonly user: Section;
  /** Set if the kubeconfig has that user. */
  readonly userName?: string | undefined;
  readonly namespace: string | undefined;
}

/** `texts` are the contents of `files`. Without a `name`, it is the current context. */
export function contextIn(
  files: readonly string[],
  texts: readonly string[],
  name: string | undefined,
  warn: Warn,
): Context {
  const where = files.join(', ');
  const roots = files.flatMap((file, index) => parse(texts[index] ?? '', file, warn));
  if (roots.length === 0) throw new Error(`${where}: is empty; it must hold a kubeconfig`);

  const chosen = name || roots.map((root) => root.text('current-context')).find(Boolean);
  if (!chosen)
    throw new Error(`${where}: has no current-context; set one with "kubectl config use-context NAME"`);
  const context = find(roots, 'context', chosen);
  if (!context) throw new Error(`${where}: context "${chosen}" is missing`);
  context.warnOfFieldsOtherThan(['cluster', 'user', 'namespace', 'extensions']);

  const clusterName = context.text('cluster');
  if (!clusterName) throw context.error('cluster', 'is missing');
  const cluster = find(roots, 'cluster', clusterName);
  if (!cluster) throw context.error('cluster', `names "${clusterName}", which is not among the clusters`);

  const userName = context.text('user');
  const user = find(roots, 'user', userName);
  if (userName && !user) context.warn('user', `names "${userName}", which is not among the users`);
  return {
    name: chosen,
    cluster,
    user: user ?? new Section({}, where, '', warn),
    userName: user && userName,
    namespace: context.text('namespace'),
  };
}

function parse(text: string, file: string, warn: Warn): Section[] {
  // YAML takes it for part of a name, so the field would be lost in silence.
  const line = text.split(/\r\n?|\n/).findIndex((line) => /^[ -]*(?:[-\w]+:)?\u00a0(?!\s*#)/.test(line));
  if (line >= 0) throw new Error(`${file}: line ${line + 1}: has a no-break space; use ordinary spaces`);

  const [document, ...more] = parseDocuments(text, file);
  if (document === undefined) return [];
  if (!isRecord(document)) throw new Error(`${file}: is not a kubeconfig, which is a YAML or JSON map`);
  if (more.length > 0) warn(`${file}: holds several documents, and only the first is read`);
  const root = new Section(document, file, '', warn);
  root.warnOfFieldsOtherThan(FILE_FIELDS);
  for (const list of ['clusters', 'users', 'contexts']) {
    const names = root.sections(list).map((entry) => entry.text('name') ?? '');
    const repeated = names.find((name, index) => names.indexOf(name) < index);
    if (repeated !== undefined) throw root.error(list, `has "${repeated}" twice; remove one`);
  }
  return [root];
}

/** The first file to define a name wins. */
function find(roots: readonly Section[], type: string, name: string | undefined): Section | undefined {
  for (const root of roots) {
    const entry = root.sections(`${type}s`).find((entry) => entry.text('name') === name);
    entry?.warnOfFieldsOtherThan(['name', type]);
    if (entry) return entry.section(type, `${type} "${name}": `);
  }
  return undefined;
}
