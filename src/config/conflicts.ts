import type { Settings } from './schema.js';

/** Settings that are each valid but cannot stand together, as `key: fix`. */
export function conflictsIn(settings: Settings): string[] {
  const { kubernetes, files } = settings;
  const problems: string[] = [];
  if (kubernetes && files) problems.push('files: cannot be used with kubernetes; remove one of the two');
  if (kubernetes?.kcp && !settings.runtimeNamespace.includes('{workspace}')) {
    problems.push('runtimeNamespace: must hold {workspace} when kubernetes.kcp is true');
  }
  return problems;
}
