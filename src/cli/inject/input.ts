import { z } from 'zod';
import { field, listAt } from '../../contract/dot-path.js';
import { isLabel, isObjectName } from '../../contract/names.js';

const list = <Item extends z.ZodType>(item: Item) =>
  z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);

const amounts = z.record(z.string(), z.union([z.string(), z.number()])).nullish();
const resourcesSchema = z.object({ requests: amounts, limits: amounts }).nullish();

const address = z.looseObject({ path: z.string().nullish(), port: z.union([z.int(), z.string()]) }).nullish();
const probeSchema = z
  .looseObject({
    httpGet: address,
    tcpSocket: address,
    exec: z.object({ command: z.array(z.string()).nullish() }).nullish(),
  })
  .nullish();

const containerSchema = z.object({
  name: z.string(),
  command: list(z.string()),
  args: list(z.string()),
  workingDir: z.string().nullish(),
  stdin: z.boolean().nullish(),
  ports: list(
    z.object({ name: z.string().nullish(), containerPort: z.int(), protocol: z.string().nullish() }),
  ),
  volumeMounts: list(z.object({ name: z.string(), mountPath: z.string(), readOnly: z.boolean().nullish() })),
  resources: resourcesSchema,
  securityContext: z.object({ readOnlyRootFilesystem: z.boolean().nullish() }).nullish(),
  livenessProbe: probeSchema,
  readinessProbe: probeSchema,
  startupProbe: probeSchema,
});

const podSchema = z.object({
  containers: z.array(containerSchema).min(1),
  initContainers: list(containerSchema),
  volumes: list(z.looseObject({ name: z.string() })),
  resources: resourcesSchema,
  terminationGracePeriodSeconds: z.int().min(0).nullish(),
  hostNetwork: z.boolean().nullish(),
  securityContext: z.object({ runAsUser: z.int().nullish() }).nullish(),
});

const KINDS = ['Deployment', 'StatefulSet'] as const;

const workloadSchema = z.object({
  kind: z.enum(KINDS),
  metadata: z.object({
    name: z.string().refine(isObjectName, 'is not the name of an object'),
    namespace: z.string().refine(isLabel, 'is not the name of a namespace').optional(),
    labels: z.record(z.string(), z.unknown()).nullish(),
    // It goes into a command that the user is told to run.
    uid: z
      .string()
      .regex(/^[-\w]+$/, 'is not a UID')
      .optional(),
  }),
  spec: z.object({
    replicas: z.int().nullish(),
    template: z.object({
      metadata: z.object({ annotations: z.record(z.string(), z.unknown()).nullish() }).nullish(),
      spec: podSchema,
    }),
  }),
});

export type Resources = z.output<typeof resourcesSchema>;
export type Probe = z.output<typeof probeSchema>;
export type Container = z.output<typeof containerSchema>;
export type PodSpec = z.output<typeof podSchema>;
export type Workload = z.output<typeof workloadSchema>;

/** What `inject` needs of the one Deployment among these manifests or, with none, of the one StatefulSet. */
export function workloadIn(documents: readonly unknown[], source: string): Workload {
  const objects = documents.flatMap((document) =>
    field(document, 'items') ? listAt(document, 'items') : [document],
  );
  const ofKind = (kind: string): unknown[] => objects.filter((object) => field(object, 'kind') === kind);
  const kind = KINDS.find((kind) => ofKind(kind).length > 0);
  const found = kind ? ofKind(kind) : [];
  if (found.length !== 1) {
    const held = kind ? `${found.length} ${kind}s` : `no ${KINDS.join(' or ')}`;
    const get = `kubectl get ${(kind ?? KINDS[0]).toLowerCase()} NAME -o yaml`;
    throw new Error(`${source}: holds ${held}; give one, as "${get}" prints it`);
  }
  const result = workloadSchema.safeParse(found[0]);
  if (result.success) return result.data;
  const problems = result.error.issues.map(({ path, message }) => `${path.join('.')}: ${message}`);
  throw new Error(`${source}: ${problems.join('; ')}`);
}
