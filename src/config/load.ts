import { dirname, resolve } from 'node:path';
import { z } from 'zod';
import { sha256 } from '../contract/caller.js';
import { field, isRecord } from '../contract/dot-path.js';
import type { Catalog } from '../contract/object-ref.js';
import { parseDocuments, readText } from '../support/documents.js';
import type { Config, ConfigPart } from './config.js';
import { conflictsIn, MIN_WATCH_SECONDS } from './conflicts.js';
import { section } from './fields.js';
import { kindList, kindOf } from './kinds.js';
import { coreSettings, type Settings } from './schema.js';
import { coreWarnings } from './warnings.js';

/** Reads the core's settings together with those that features add. */
export class ConfigLoader {
  readonly schema: z.ZodObject<typeof coreSettings>;

  constructor(private readonly parts: readonly ConfigPart[]) {
    const kinds = kindList(Object.assign({}, ...parts.map((part) => part.kindSettings)));
    this.schema = section(Object.assign({ ...coreSettings, kinds }, ...parts.map((part) => part.settings)));
  }

  readonly load = async (file: string): Promise<Config> => {
    const documents = parseDocuments(await readText(file), file);
    if (documents.length !== 1) {
      throw new Error(`${file}: holds ${documents.length} documents; it must hold one GatewayConfig`);
    }
    return this.finish(documents[0], dirname(file), file);
  };

  /** Paths are relative to `directory`. `origin` names the settings in errors. */
  readonly finish = (raw: unknown, directory = '.', origin = 'config'): Config => {
    const { data: settings, error } = this.schema.safeParse(this.fillEmptySections(raw), { error: explain });
    const problems = settings ? conflictsIn(settings, this.parts) : error.issues.flatMap(describeIssue);
    if (!settings || problems.length > 0) throw new Error(`${origin}: ${problems.join('. ')}`);
    const hash = sha256(JSON.stringify(settings)).slice(0, 12);
    makePathsAbsolute(settings, directory);
    for (const part of this.parts) part.resolvePaths?.(settings, (path) => resolve(directory, path));
    const { kubernetes, files, cacheSeconds, decisionSeconds = cacheSeconds } = settings;
    return {
      ...settings,
      catalog: this.catalogOf(settings),
      canWrite: !files && !kubernetes?.kcp,
      watches: kubernetes?.watch === true && cacheSeconds >= MIN_WATCH_SECONDS,
      decisionMs: decisionSeconds * 1000,
      hash,
    };
  };

  readonly warningsIn = (config: Config): string[] => [
    ...coreWarnings(config),
    ...this.parts.flatMap((part) => [...(part.warnings?.(config) ?? [])]),
  ];

  /** YAML reads a section whose lines are all commented out as null. */
  private fillEmptySections(raw: unknown): unknown {
    if (!isRecord(raw)) return raw;
    const isSection = (key: string): boolean =>
      key === 'kubernetes' || key === 'files' || field(this.schema.shape, key) instanceof z.ZodPrefault;
    return Object.fromEntries(
      Object.entries(raw).map(([key, value]) => [key, isSection(key) ? (value ?? {}) : value]),
    );
  }

  private catalogOf(settings: Settings): Catalog {
    const builtIn = this.parts.flatMap((part) => part.builtIn?.(settings) ?? []);
    const listed = settings.kinds.map((kind) => kindOf(kind, settings.runtimeNamespace));
    return {
      kinds: new Map([...builtIn.map(({ kind }) => kind), ...listed].map((kind) => [kind.resource, kind])),
      templates: builtIn[0]?.templates,
      workspace: settings.kubernetes?.kcp ? undefined : settings.workspace,
    };
  }
}

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return 'is required; add it';
  if (issue.code === 'invalid_value') return `must be ${issue.values.map(String).join(' or ')}`;
  if (issue.code !== 'invalid_type') return undefined;
  const wanted: Record<string, string> = {
    boolean: 'true or false, without quotes',
    number: 'a number, without quotes or a unit',
    int: 'a whole number',
    array: 'a list',
    object: 'a mapping of keys to values',
  };
  return `must be ${wanted[issue.expected] ?? `a ${issue.expected}`}`;
}

export function describeIssue(issue: z.core.$ZodIssue): string[] {
  const paths =
    issue.code === 'unrecognized_keys' ? issue.keys.map((key) => [...issue.path, key]) : [issue.path];
  return paths.map(
    (path) =>
      `${z.core.toDotPath(path) || 'the document'}: ${issue.code === 'invalid_key' ? issue.issues[0]?.message : issue.message}`,
  );
}

function makePathsAbsolute({ listen, kubernetes, files }: Settings, directory: string): void {
  const fix = <Key extends string>(
    holder: { [key in Key]?: string | undefined } | undefined,
    ...keys: Key[]
  ): void => {
    for (const key of keys) if (holder?.[key]) holder[key] = resolve(directory, holder[key]);
  };
  fix(listen.tls, 'certFile', 'keyFile');
  fix(kubernetes, 'kubeconfig', 'runtimeKubeconfig');
  fix(files, 'directory');
  for (const user of files?.users ?? []) fix(user, 'tokenFile');
}
