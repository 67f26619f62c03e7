import { z } from 'zod';
import type { Contract } from '../contract/contract.js';
import { contractOfDataPlane } from '../contract/data-plane.js';
import { MAX_OUTPUT_BYTES, MAX_TIMEOUT_SECONDS } from '../contract/exec.js';
import { isLabel, isObjectName, isVerbName } from '../contract/names.js';
import type { Kind } from '../contract/object-ref.js';
import { podsShape } from '../contract/pods.js';
import {
  namespacePattern,
  secretNamePattern,
  section,
  selector,
  serviceLabels,
  serviceNamePattern,
} from './fields.js';

const dotPath = z
  .string()
  .regex(/^[^.\s]+(?:\.[^.\s]+)*$/, 'must be field names joined by dots, such as status.serviceRef');
const name = z.string().refine(isVerbName, 'use letters, digits, "-", "_" and "."');
const label = z.string().refine(isLabel, 'use lowercase letters, digits and "-"');

// A Template's dataPlane, but strict: these are Sluice's own settings, where a typo must not pass.
const endpoint = section({
  fromStatus: z.boolean().optional(),
  servicePath: dotPath.optional(),
  serviceName: serviceNamePattern.optional(),
  port: z
    .union([label, z.int().min(1).max(65_535)], {
      error: "must be the name or the number of the Service's port",
    })
    .optional(),
  upstreamPath: z.string().optional(),
  methods: z.array(z.string().regex(/^[-A-Za-z]+$/, 'must be one HTTP method')).optional(),
  stream: z.boolean().optional(),
  upgrade: z.boolean().optional(),
})
  .refine(
    (it) => it.fromStatus || (it.servicePath === undefined) !== (it.serviceName === undefined),
    'give either servicePath or serviceName',
  )
  .refine((it) => it.fromStatus || it.port !== undefined, { path: ['port'], error: 'is required; add it' });

const endpoints = z.record(name, endpoint).refine((it) => !('exec' in it), {
  path: ['exec'],
  error: 'is reserved; give a component "exec: {}" instead',
});

const component = section({
  endpoints,
  exec: section({
    maxTimeoutSeconds: z.int().min(0).max(MAX_TIMEOUT_SECONDS).optional(),
    maxOutputBytes: z.int().min(0).max(MAX_OUTPUT_BYTES).optional(),
  }).optional(),
});

const kindShape = {
  group: z.string().refine(isObjectName, 'must be an API group, in lowercase and without a version'),
  version: label,
  resource: label.describe('The plural, as in a URL.'),
  kind: z.string().min(1).optional().describe('For files and render, where the plural is irregular.'),
  namespaced: z.boolean().default(false),
  runtimeNamespace: namespacePattern.optional(),
  selector: selector.optional(),
  serviceLabels: serviceLabels.default({}),
  members: section({ path: dotPath, field: dotPath, equals: z.union([z.string(), z.number(), z.boolean()]) })
    .optional()
    .describe('For one cluster-scoped object that is deployed to many namespaces.'),
  tcpVerbs: z.array(z.string()).default([]).describe('Tunnels, each as "verb" or "component/verb".'),
  tokenlessVerbs: z
    .array(z.string())
    .optional()
    .describe('Verbs that are not sent the control token, each as "verb" or "component/verb".'),
  interactive: z.array(z.string()).optional().describe('Components whose exec takes stdin and a terminal.'),
  pods: section(podsShape).nullish().describe("Serves the object's own Pods, with no agent."),
  dataPlane: section({
    runtimeNamespacePath: dotPath.optional(),
    tokenSecretPath: dotPath.optional(),
    tokenSecretName: secretNamePattern.optional(),
    endpoints: endpoints.optional(),
    components: z.record(name, component).optional(),
  })
    .refine(
      (it) => Object.keys({ ...it.endpoints, ...it.components }).length > 0,
      'add endpoints or components',
    )
    .optional(),
};

export type KindShape = typeof kindShape;
export type KindSettings = z.output<z.ZodObject<KindShape>>;

/** The setting `kinds`, with the keys that features add to each. */
export function kindList(
  more: z.ZodRawShape,
): z.ZodDefault<z.ZodArray<z.ZodObject<KindShape, z.core.$strict>>> {
  const { dataPlane, ...first } = kindShape;
  return z
    .array(section({ ...first, ...(more as object), dataPlane }))
    .default([])
    .describe('Other resources to give a data plane.');
}

export function kindOf(settings: KindSettings, defaultNamespace: string): Kind {
  const { group, version, resource, kind, namespaced, selector, serviceLabels, members } = settings;
  return {
    ...{ group, version, resource, kind, namespaced, selector, serviceLabels, members },
    runtimeNamespace: settings.runtimeNamespace ?? defaultNamespace,
    contract: contractOfKind(settings),
  };
}

export function contractOfKind(options: KindSettings): Contract {
  const owner = `${options.resource}.${options.group}`;
  return contractOfDataPlane({ owner, template: undefined, options }, options.dataPlane);
}
