import type { Kind } from '../contract/object-ref.js';
import type { Config } from './config.js';
import { MIN_WATCH_SECONDS } from './conflicts.js';

const WATCH_NEEDS_TIME = `kubernetes.watch has no effect with a cacheSeconds under ${MIN_WATCH_SECONDS}`;

/** Settings that are allowed, but do nothing or probably let one tenant reach another. */
export function coreWarnings(config: Config): string[] {
  const cannotWatch = config.kubernetes?.watch && !config.watches;
  return [...warningsOfKinds(config), ...(cannotWatch ? [WATCH_NEEDS_TIME] : [])];
}

function warningsOfKinds({ catalog }: Config): string[] {
  const hasWorkspaces = catalog.workspace === undefined;
  return [...catalog.kinds.values()].flatMap((kind) =>
    [...collisionsIn(kind, hasWorkspaces)].map((problem) => `${kind.resource}: ${problem}`),
  );
}

function* collisionsIn(kind: Kind, hasWorkspaces: boolean): Iterable<string> {
  // Any other kind has one {namespace}, "default".
  const hasNamespaces = kind.namespaced || kind.members !== undefined;
  const patterns = [
    { key: 'runtimeNamespace', text: kind.runtimeNamespace },
    ...Object.entries(kind.serviceLabels).map(([label, text]) => ({ key: `serviceLabels ${label}`, text })),
  ];
  const namesIn = (text: string): number =>
    Number(text.includes('{name}')) + Number(hasNamespaces && text.includes('{namespace}'));
  // A pattern that holds one of the two names tells where the other begins.
  const tellsNamesApart = patterns.some(({ text }) => namesIn(text) === 1);
  const hasWorkspaceAlone = patterns.some(({ text }) => text.includes('{workspace}') && namesIn(text) === 0);

  for (const { key, text } of patterns) {
    const problem = `${key} "${text}" can be the same for two`;
    if (namesIn(text) === 2 && !tellsNamesApart) {
      yield `${problem} objects, as "a-b" with "c" and "a" with "b-c" are; add serviceLabels with {name} alone`;
    }
    // A workspace's ID holds no "-", so one of those is enough to end it.
    const parts = text.split('-');
    if (
      hasWorkspaces &&
      !hasWorkspaceAlone &&
      parts.some((it) => it.includes('{workspace}') && namesIn(it) > 0)
    ) {
      yield `${problem} workspaces; put a "-" between {workspace} and the name beside it`;
    }
  }
}
