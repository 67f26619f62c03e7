import { z } from 'zod';
import type { Contract, ServiceVerb, Verb, Verbs } from './contract.js';
import { field, isRecord, jsonIn } from './dot-path.js';
import { MAX_OUTPUT_BYTES, MAX_TIMEOUT_SECONDS } from './exec.js';
import { LABEL_KEY, LABEL_VALUE } from './label-selector.js';
import { PLACEHOLDER } from './names.js';
import { Refusal } from './refusal.js';

export const POD_VERBS = ['log', 'exec', 'portforward', 'proxy'] as const;

export const podsShape = {
  verbs: z.array(z.enum(POD_VERBS)).min(1).describe("What callers may do in the object's Pods."),
  labels: z
    .record(
      z.string().regex(LABEL_KEY, "must be a label's key"),
      z
        .string({ error: 'must be a string; put it in quotes' })
        .refine(
          (text) => LABEL_VALUE.test(text.replace(PLACEHOLDER, 'x')),
          'must give a label value; use letters, digits, "-", "_", ".", {workspace}, {namespace} and {name}',
        ),
    )
    .optional()
    .describe('Picks the Pods of an object that owns none.'),
};

const podsSchema = z.strictObject(podsShape);

const OF_PODS: ServiceVerb = {
  type: 'http',
  isOfPods: true,
  methods: ['GET'],
  servicePath: undefined,
  serviceName: undefined,
  port: undefined,
  upstreamPath: '/',
  stream: false,
  upgrade: false,
  sendsToken: false,
};

const VERBS: Readonly<Record<(typeof POD_VERBS)[number], Verb>> = {
  log: { ...OF_PODS, stream: true, isLog: true },
  exec: {
    type: 'exec',
    isOfPods: true,
    methods: ['POST'],
    maxTimeoutSeconds: MAX_TIMEOUT_SECONDS,
    maxOutputBytes: MAX_OUTPUT_BYTES,
    isInteractive: true,
    sync: undefined,
  },
  portforward: { ...OF_PODS, type: 'tunnel', upgrade: true },
  proxy: { ...OF_PODS, upgrade: true, methods: ['GET', 'HEAD', 'OPTIONS', 'POST', 'PUT', 'PATCH', 'DELETE'] },
};

/** A kind's key `pods`, or the JSON of a Template's annotation. */
export function podsOf({
  owner,
  template,
  options,
}: Pick<Contract, 'owner' | 'template' | 'options'>): Contract['pods'] {
  const option = field(options, 'pods');
  if (option === undefined) return undefined;
  const settings = template === undefined ? option : jsonIn(String(option));
  const { data, error } = podsSchema.safeParse(settings);
  if (!data) {
    const issues = error.issues.map(({ path, message }) =>
      [path.join('.'), message].filter(Boolean).join(': '),
    );
    const problem = isRecord(settings) ? issues.join('; ') : 'it is not a JSON object';
    throw new Refusal(409, 'contract', `${owner} has a malformed annotation sluice.dev/pods: ${problem}`);
  }
  const verbs: Verbs = new Map(data.verbs.map((name) => [name, VERBS[name]]));
  return { verbs, labels: data.labels };
}

/** The placeholder without which `labels` would pick the same Pods for two objects. */
export function missingPlaceholder(
  labels: Readonly<Record<string, string>> | undefined,
  runtimeNamespace: string,
  { namespaced, members }: { readonly namespaced: boolean; readonly members?: unknown },
): string | undefined {
  const needed = [
    ...(labels ? ['{name}'] : []),
    ...(members || (labels && namespaced) ? ['{namespace}'] : []),
  ];
  const patterns = [runtimeNamespace, ...Object.values(labels ?? {})].join();
  return needed.find((placeholder) => !patterns.includes(placeholder));
}
