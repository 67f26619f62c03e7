import { z } from 'zod';
import {
  type Contract,
  GET_ONLY,
  listOption,
  type ServiceVerb,
  type Verb,
  type Verbs,
  type VerbTraits,
} from './contract.js';
import { MAX_OUTPUT_BYTES, MAX_TIMEOUT_SECONDS } from './exec.js';
import { podsOf } from './pods.js';

const TRAITS = new Map<string, VerbTraits>([
  ['log', { isLog: true, isOfAgent: true, keepsToOneReplica: true }],
  ['logs', { isLog: true }],
  ['sync', { isOfAgent: true, changesOnePod: 'always' }],
  ['env', { changesOnePod: 'always' }],
  ['restart', { changesOnePod: 'always' }],
]);

/** The customary name and number of the agent's port. */
const CONTROL_PORTS = ['control', '7070'];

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

export const dataPlaneSchema = z.object({
  runtimeNamespacePath: z.string().nullish(),
  tokenSecretPath: z.string().nullish(),
  endpoints: componentSchema.shape.endpoints,
  components: z.record(z.string(), componentSchema).nullish(),
});

type Endpoint = z.infer<typeof endpointSchema> & { readonly serviceName?: string | undefined };
type Component = z.infer<typeof componentSchema>;
type DataPlane = z.infer<typeof dataPlaneSchema> & { readonly tokenSecretName?: string | undefined };

/** What a `dataPlane` has no field for. Each entry is `verb` or `component/verb`. */
interface VerbLists {
  readonly tcpVerbs: readonly string[];
  readonly tokenlessVerbs: readonly string[];
  /** These are components. */
  readonly interactive: readonly string[];
}

export function contractOfDataPlane(
  origin: Pick<Contract, 'owner' | 'template' | 'options'>,
  dataPlane: DataPlane = {},
): Contract {
  const lists = {
    tcpVerbs: listOption(origin, 'tcpVerbs'),
    tokenlessVerbs: listOption(origin, 'tokenlessVerbs'),
    interactive: listOption(origin, 'interactive'),
  };
  const components = Object.entries(dataPlane.components ?? {}).map(([name, component]): [string, Verbs] => [
    name,
    declaredVerbs(component, `${name}/`, lists),
  ]);
  const pods = podsOf(origin);
  return {
    ...origin,
    pods,
    runtimeNamespacePath: dataPlane.runtimeNamespacePath || undefined,
    tokenSecretPath: dataPlane.tokenSecretPath || undefined,
    tokenSecretName: dataPlane.tokenSecretName,
    verbs: new Map([...(pods?.verbs ?? []), ...declaredVerbs({ endpoints: dataPlane.endpoints }, '', lists)]),
    components: new Map(components),
  };
}

function declaredVerbs({ endpoints, exec }: Component, prefix: string, lists: VerbLists): Verbs {
  const verbs = new Map<string, Verb>();
  for (const [name, endpoint] of Object.entries(endpoints ?? {})) {
    // A plain endpoint under this name would run commands without exec's permission and bounds.
    if (name !== 'exec') verbs.set(name, verbOf(endpoint, prefix, name, lists));
  }
  const files = verbs.get('files');
  if (files?.type === 'http' && leadsToAgentsFiles(files, verbs.get('sync')))
    verbs.set('files', { ...files, type: 'files', stream: false, upgrade: false });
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

/** An app may have a verb named `files` for itself. That one stays plain HTTP, which the agent would refuse. */
function leadsToAgentsFiles(files: ServiceVerb, sync: Verb | undefined): boolean {
  if (!files.sendsToken || !/^\/files\/?$/.test(files.upstreamPath)) return false;
  if (sync?.type !== 'http') return CONTROL_PORTS.includes(String(files.port));
  return (['servicePath', 'serviceName', 'port'] as const).every((key) => `${files[key]}` === `${sync[key]}`);
}

function verbOf(endpoint: Endpoint, prefix: string, name: string, lists: VerbLists): Verb {
  if (endpoint.fromStatus) return GET_ONLY;
  const tcp = lists.tcpVerbs.includes(prefix + name);
  const upstreamPath = asUrlPath(endpoint.upstreamPath ?? '');
  const methods = new Set(endpoint.methods?.map((method) => method.trim().toUpperCase()));
  return {
    type: tcp ? 'tunnel' : 'http',
    methods: methods.size > 0 ? [...methods] : ['GET'],
    servicePath: endpoint.servicePath || undefined,
    serviceName: endpoint.serviceName,
    port: endpoint.port || undefined,
    upstreamPath,
    stream: endpoint.stream ?? false,
    upgrade: endpoint.upgrade ?? false,
    sendsToken: !tcp && !lists.tokenlessVerbs.includes(prefix + name),
    changesOnePod: TRAITS.get(upstreamPath.slice(1))?.changesOnePod && 'atAgent',
    ...TRAITS.get(name),
  };
}

function asUrlPath(path: string): string {
  return (path.startsWith('/') ? path : `/${path}`).replace(/[^!-~]|[?#]/gu, encodeURIComponent);
}
