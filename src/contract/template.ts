import { z } from 'zod';
import { type Contract, GET_ONLY, type Verb, type Verbs } from './contract.js';
import type { Manifest } from './dot-path.js';
import { MAX_OUTPUT_BYTES, MAX_TIMEOUT_SECONDS } from './exec.js';
import { IDLE_ANNOTATION, idleOfAnnotation } from './idle-policy.js';
import { PREVIEW_CALLS_ANNOTATION, PREVIEW_HOST_ANNOTATION, PREVIEW_VERBS_ANNOTATION } from './preview.js';
import { Refusal } from './refusal.js';

const TCP_VERBS_ANNOTATION = 'sluice.dev/tcp-verbs';
const TOKENLESS_VERBS_ANNOTATION = 'sluice.dev/tokenless-verbs';
const INTERACTIVE_ANNOTATION = 'sluice.dev/interactive';

// Templates belong to another project: unknown fields are ignored, and null counts as absent.
const endpointSchema = z.object({
  fromStatus: z.boolean().nullish(),
  servicePath: z.string().nullish(),
  port: z.union([z.string(), z.int()]).nullish(),
  upstreamPath: z.string().nullish(),
  methods: z.array(z.string()).nullish(),
  stream: z.boolean().nullish(),
  upgrade: z.boolean().nullish(),
});

const componentSchema = z.object({
  endpoints: z.record(z.string(), endpointSchema).nullish(),
  exec: z.object({ maxTimeoutSeconds: z.int().nullish(), maxOutputBytes: z.int().nullish() }).nullish(),
});

const dataPlaneSchema = z.object({
  runtimeNamespacePath: z.string().nullish(),
  tokenSecretPath: z.string().nullish(),
  endpoints: componentSchema.shape.endpoints,
  components: z.record(z.string(), componentSchema).nullish(),
});

const templateSchema = z.object({
  metadata: z.object({
    annotations: z
      .object({
        [TCP_VERBS_ANNOTATION]: z.string().nullish(),
        [TOKENLESS_VERBS_ANNOTATION]: z.string().nullish(),
        [PREVIEW_VERBS_ANNOTATION]: z.string().nullish(),
        [PREVIEW_CALLS_ANNOTATION]: z.string().nullish(),
        [PREVIEW_HOST_ANNOTATION]: z.string().nullish(),
        [INTERACTIVE_ANNOTATION]: z.string().nullish(),
        [IDLE_ANNOTATION]: z.unknown().optional(),
      })
      .nullish(),
  }),
  spec: z.object({
    instanceCRD: z.object({ group: z.string(), resource: z.string() }).nullish(),
    development: z.object({ idleTimeoutSeconds: z.int().min(0).nullish() }).nullish(),
    dataPlane: dataPlaneSchema.nullish(),
  }),
});

type Endpoint = z.infer<typeof endpointSchema> & { readonly serviceName?: string | undefined };
type Component = z.infer<typeof componentSchema>;
type DataPlane = z.infer<typeof dataPlaneSchema> & { readonly tokenSecretName?: string | undefined };

/** What a `dataPlane` has no field for. Each entry is `verb` or `component/verb`. */
interface VerbLists {
  readonly tcpVerbs: readonly string[];
  readonly tokenlessVerbs: readonly string[];
  readonly previewVerbs: readonly string[];
  /** These are pairs, as `preview=verb`. */
  readonly previewCalls: readonly string[];
  /** These are components. */
  readonly interactive: readonly string[];
}

export function contractOfTemplate(name: string, manifest: Manifest | undefined): Contract {
  const owner = `Template "${name}"`;
  if (!manifest) throw new Refusal(404, 'contract', `${owner} does not exist`);
  const parsed = templateSchema.safeParse(manifest);
  if (!parsed.success) {
    const problems = parsed.error.issues.map((issue) => `${issue.path.join('.')}: ${issue.message}`);
    throw new Refusal(409, 'contract', `${owner} is malformed: ${problems.join('; ')}`);
  }
  const { metadata, spec } = parsed.data;
  if (!spec.dataPlane) throw new Refusal(404, 'contract', `${owner} declares no data plane`);
  const lists = {
    tcpVerbs: commaSeparated(metadata.annotations?.[TCP_VERBS_ANNOTATION]),
    tokenlessVerbs: commaSeparated(metadata.annotations?.[TOKENLESS_VERBS_ANNOTATION]),
    previewVerbs: commaSeparated(metadata.annotations?.[PREVIEW_VERBS_ANNOTATION]),
    previewCalls: commaSeparated(metadata.annotations?.[PREVIEW_CALLS_ANNOTATION]),
    interactive: commaSeparated(metadata.annotations?.[INTERACTIVE_ANNOTATION]),
  };
  const idle = metadata.annotations?.[IDLE_ANNOTATION];
  return {
    ...contractOfDataPlane(owner, spec.dataPlane, lists),
    ...(idle ? idleOfAnnotation(String(idle)) : {}),
    template: name,
    previewHost: metadata.annotations?.[PREVIEW_HOST_ANNOTATION] || undefined,
    runtimeResource: spec.instanceCRD ?? undefined,
    idleTimeoutSeconds: spec.development?.idleTimeoutSeconds ?? 0,
  };
}

function commaSeparated(text: string | null | undefined): string[] {
  return text?.split(',').map((entry) => entry.trim()) ?? [];
}

export function contractOfDataPlane(owner: string, dataPlane: DataPlane, lists: VerbLists): Contract {
  const components = Object.entries(dataPlane.components ?? {}).map(([name, component]): [string, Verbs] => [
    name,
    declaredVerbs(component, `${name}/`, lists),
  ]);
  return {
    owner,
    template: undefined,
    runtimeNamespacePath: dataPlane.runtimeNamespacePath || undefined,
    tokenSecretPath: dataPlane.tokenSecretPath || undefined,
    tokenSecretName: dataPlane.tokenSecretName,
    verbs: declaredVerbs({ endpoints: dataPlane.endpoints }, '', lists),
    components: new Map(components),
    previewCalls: lists.previewCalls.map((call) => call.replaceAll(' ', '')),
    previewHost: undefined,
    runtimeResource: undefined,
    idleTimeoutSeconds: 0,
  };
}

function declaredVerbs({ endpoints, exec }: Component, prefix: string, lists: VerbLists): Verbs {
  const verbs = new Map<string, Verb>();
  for (const [name, endpoint] of Object.entries(endpoints ?? {})) {
    // A plain endpoint under this name would run commands without exec's permission and bounds.
    if (name !== 'exec') verbs.set(name, verbOf(endpoint, prefix + name, lists));
  }
  if (exec) {
    const sync = verbs.get('sync');
    verbs.set('exec', {
      type: 'exec',
      methods: ['POST'],
      maxTimeoutSeconds: exec.maxTimeoutSeconds || MAX_TIMEOUT_SECONDS,
      maxOutputBytes: exec.maxOutputBytes || MAX_OUTPUT_BYTES,
      isInteractive: lists.interactive.some((component) => `${component}/` === prefix),
      sync: sync && 'port' in sync ? sync : undefined,
    });
  }
  return verbs;
}

function verbOf(endpoint: Endpoint, name: string, lists: VerbLists): Verb {
  if (endpoint.fromStatus) return GET_ONLY;
  const tcp = lists.tcpVerbs.includes(name);
  const methods = new Set(endpoint.methods?.map((method) => method.trim().toUpperCase()));
  return {
    type: tcp ? 'tunnel' : 'http',
    methods: methods.size > 0 ? [...methods] : ['GET'],
    servicePath: endpoint.servicePath || undefined,
    serviceName: endpoint.serviceName,
    port: endpoint.port || undefined,
    upstreamPath: asUrlPath(endpoint.upstreamPath ?? ''),
    stream: endpoint.stream ?? false,
    upgrade: endpoint.upgrade ?? false,
    sendsToken: !tcp && !lists.tokenlessVerbs.includes(name),
    isPreviewable: lists.previewVerbs.includes(name),
  };
}

function asUrlPath(path: string): string {
  return (path.startsWith('/') ? path : `/${path}`).replace(/[^!-~]|[?#]/gu, encodeURIComponent);
}
