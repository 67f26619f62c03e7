import { delimiter } from 'node:path';
import type { Section } from './section.js';

/** The context that signs its user in, behind one that `sluice kubeconfig` made for the direct route. */
export interface OriginalContext {
  /** Absolute paths. With none, it is the Pod's service account. */
  readonly files: readonly string[];
  readonly context: string | undefined;
  readonly workspace: string | undefined;
}

/** The `env` of the credential plugin. Each is always set, so that none comes from the caller's shell. */
export function pluginVariables({ files, context, workspace }: OriginalContext): object[] {
  return [
    { name: 'SLUICE_PLUGIN_KUBECONFIG', value: files.join(delimiter) },
    { name: 'SLUICE_PLUGIN_CONTEXT', value: context ?? '' },
    { name: 'SLUICE_PLUGIN_WORKSPACE', value: workspace ?? '' },
  ];
}

export function originalIn(variables: NodeJS.ProcessEnv): OriginalContext | undefined {
  const files = variables.SLUICE_PLUGIN_KUBECONFIG?.split(delimiter).filter(Boolean);
  const { SLUICE_PLUGIN_CONTEXT: context, SLUICE_PLUGIN_WORKSPACE: workspace } = variables;
  return files && { files, context: context || undefined, workspace: workspace || undefined };
}

/** Undefined unless the user is Sluice's credential plugin. */
export function originalOf(user: Section): OriginalContext | undefined {
  const env = user.section('exec').sections('env');
  return originalIn(Object.fromEntries(env.map((each) => [each.text('name'), each.text('value') ?? ''])));
}
