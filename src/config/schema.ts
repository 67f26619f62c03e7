import { z } from 'zod';
import { isLabel } from '../contract/names.js';
import { count, DAY, namespacePattern, path, seconds, section, serviceLabels } from './fields.js';
import { kindList } from './kinds.js';

const port = z.int().min(0).max(65_535);
const host = z.string().min(1).default('127.0.0.1');
const strings = z.array(z.string());

const tls = section({ certFile: path, keyFile: path }).describe(
  'In PEM. They are reloaded when they change.',
);

const trustedProxies = z
  .array(
    z.union([z.cidrv4(), z.cidrv6(), z.ipv4(), z.ipv6()], {
      error: 'must be a CIDR range, such as 10.0.0.0/8, or an IP address',
    }),
  )
  .default([])
  .describe('Proxies in front of the gateway, whose X-Forwarded headers are believed.');

const rule = section({
  apiGroups: strings.optional().describe('Default: any group.'),
  resources: strings.min(1),
  verbs: strings.min(1),
  resourceNames: strings.optional(),
  namespaces: strings.optional().describe('Limits the rule to these namespaces, as a RoleBinding would.'),
});

const user = section({ name: z.string().min(1), tokenFile: path, rules: z.array(rule).default([]) });

/** The settings of the core. Features add their own. */
export const coreSettings = {
  apiVersion: z.literal('sluice.dev/v1alpha1').default('sluice.dev/v1alpha1'),
  kind: z.literal('GatewayConfig').default('GatewayConfig'),
  listen: section({ host, port: port.default(8080), tls: tls.optional(), trustedProxies })
    .prefault({})
    .describe('Where callers connect.'),
  admin: section({
    host,
    port: port.default(9090),
    calls: z.boolean().default(false).describe('Also serve /calls, which names users.'),
  })
    .prefault({})
    .describe('Where /healthz, /readyz and /metrics are served.'),
  kubernetes: section({
    kubeconfig: path.optional().describe('Default: in-cluster, else as kubectl finds it.'),
    runtimeKubeconfig: path.optional().describe('The cluster where workloads run. Default: the same one.'),
    kcp: z.boolean().default(false),
    transport: z.enum(['direct', 'apiserver']).default('direct'),
    watch: z
      .boolean()
      .default(false)
      .describe('Watch objects, in place of reading each one again and again.'),
    namespaces: z
      .array(z.string().refine(isLabel, 'must be the name of a namespace'))
      .optional()
      .describe(
        'Where the gateway lists and watches, if its rights are narrowed. Default: in all namespaces.',
      ),
  }).optional(),
  files: section({ directory: path, users: z.array(user).default([]) })
    .optional()
    .describe('Read manifests from a directory in place of a cluster.'),
  workspace: z
    .string()
    .refine(isLabel, 'use at most 63 lowercase letters, digits and "-"')
    .default('default')
    .describe('The only workspace, unless kubernetes.kcp is set.'),
  runtimeNamespace: namespacePattern.default('{workspace}-{namespace}'),
  serviceLabels: serviceLabels.default({}),
  authorization: z
    .enum(['subresource', 'instance'])
    .default('subresource')
    .describe('"instance" lets anyone who can get an Instance also write through it.'),
  aggregation: z
    .boolean()
    .default(false)
    .describe('Serve as the extension API server of subresources.sluice.dev.'),
  kinds: kindList({}),
  cacheSeconds: z
    .number()
    .min(0)
    .max(3600)
    .default(5)
    .describe('How long answers are cached, and so how long a right lasts that RBAC has revoked.'),
  decisionSeconds: z
    .number()
    .min(0)
    .max(3600)
    .optional()
    .describe(
      'How long an allowed right is kept while RBAC is unchanged. Default: cacheSeconds. More needs kubernetes.watch.',
    ),
  timeoutSeconds: seconds(600, 'The deadline of an ordinary verb.'),
  recheckSeconds: seconds(30, 'How often open streams are authorized again.'),
  identitySeconds: z
    .number()
    .min(5)
    .max(DAY)
    .default(3600)
    .describe(
      'The longest that a stream lasts through the aggregated API, where no token can be tried again.',
    ),
  drainSeconds: seconds(25, 'The longest that a shutdown takes.'),
  limits: section({
    perCaller: count(1000, 'Requests and streams open at once for one caller.'),
    perInstance: count(2000, 'The same, for one instance.'),
    perWorkspace: count(5000, 'The same, for one kcp workspace.'),
    total: count(15_000, 'The same, in all.'),
    execs: count(256, 'Exec calls at once.'),
    execsPerCaller: count(64, 'The same, for one caller.'),
    bufferedMiB: count(192, 'Bytes that may wait for slow callers and workloads.'),
    bufferedMiBPerCaller: count(64, 'The same, for one caller.'),
    watchedMiB: count(64, 'What the watches may keep. Other objects are read.'),
    lookups: count(256, 'API calls in flight.'),
    badTokensPerSecond: count(50, 'How many bad tokens the API server is asked about.'),
    connections: z
      .int()
      .min(1)
      .optional()
      .describe('Connections at once. Default: 20000, or a third more than total.'),
    connectionsPerAddress: z
      .int()
      .min(1)
      .optional()
      .describe('The same, from one address. Default: 16000, or a fifteenth more than total.'),
    // Longer than a load balancer keeps one, so that it is never the gateway that closes it first.
    idleSeconds: seconds(120, 'How long a connection is kept between requests.'),
    minBodyBytesPerSecond: count(100, "The slowest that a request's body may come."),
    headSeconds: seconds(30, "For a request's head, and for a stall in its body."),
  }).prefault({}),
  records: section({
    reads: z.boolean().default(false).describe('Also record plain reads.'),
    argv: z.boolean().default(false).describe("Record a command's arguments, and not only its program."),
  }).prefault({}),
};

export type Settings = z.output<z.ZodObject<typeof coreSettings>>;
export type FilesSettings = NonNullable<Settings['files']>;
export type KubernetesSettings = NonNullable<Settings['kubernetes']>;
export type Limits = Settings['limits'];
export type TlsSettings = z.output<typeof tls>;
export type Rule = z.output<typeof rule>;
