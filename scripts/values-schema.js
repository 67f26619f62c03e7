// The schema by which Helm refuses a `config` that the gateway would refuse. Helm runs its patterns in Go.
import { z } from 'zod';
import {
  namespacePattern,
  secretNamePattern,
  serviceLabels,
  serviceNamePattern,
} from '../dist/config/fields.js';
import { POD_VERBS } from '../dist/contract/pods.js';
import { configSchema } from '../dist/gateway/config.js';

const PLACEHOLDER = '\\{(workspace|namespace|name)\\}';
const joined = (letter, separator) => ({ pattern: `^${letter}+(${separator}${letter}+)*$` });
const LABEL = { ...joined('[a-z0-9]', '-+'), maxLength: 63 };
const GROUP = joined('[a-z0-9]', '(-+|\\.)');
const NAME_PATTERN = joined(`([a-z0-9]|${PLACEHOLDER})`, '-+');
const SECRET_PATTERN = joined(`([a-z0-9]|${PLACEHOLDER})`, '(-+|\\.)');
const LABEL_VALUE_PATTERN = joined(`([A-Za-z0-9]|${PLACEHOLDER})`, '[-_.]+');
const VERB = { pattern: '^[A-Za-z0-9][-\\w.]*$' };

const has = (key, schema = {}) => ({ type: 'object', required: [key], properties: { [key]: schema } });
const isOn = (key) => has(key, { const: true });
const implies = (condition, result) => ({ anyOf: [{ not: condition }, result] });
const holds = (placeholder) => ({ pattern: `\\{${placeholder}\\}` });
const needs = (...required) => ({ required });

/** zod leaves out what a function checks, so those checks are stated again here. */
function addRefinements({ zodSchema, jsonSchema }) {
  if ([namespacePattern, serviceNamePattern].includes(zodSchema)) Object.assign(jsonSchema, NAME_PATTERN);
  if (zodSchema === secretNamePattern) Object.assign(jsonSchema, SECRET_PATTERN);
  if (zodSchema === serviceLabels)
    jsonSchema.additionalProperties = { type: 'string', anyOf: [{ const: '' }, LABEL_VALUE_PATTERN] };
  if (jsonSchema.properties?.fromStatus) {
    const toService = { ...needs('port'), oneOf: [needs('servicePath'), needs('serviceName')] };
    jsonSchema.anyOf = [isOn('fromStatus'), toService];
    Object.assign(jsonSchema.properties.port, LABEL);
  }
  if (jsonSchema.properties?.endpoints)
    jsonSchema.properties.endpoints.propertyNames = { ...VERB, not: { const: 'exec' } };
}

const config = z.toJSONSchema(configSchema, { io: 'input', target: 'draft-7', override: addRefinements });
const { $schema, properties } = config;
const kind = properties.kinds.items;

Object.assign(properties.workspace, LABEL);
Object.assign(properties.tokens.properties.namespace, LABEL);
Object.assign(kind.properties.group, GROUP);
Object.assign(kind.properties.version, LABEL);
Object.assign(kind.properties.resource, LABEL, { not: { enum: ['all', 'instances', 'namespaces'] } });

// The gateway reads a section with nothing under it as an empty one.
for (const section of Object.values(properties))
  if (section.additionalProperties === false) section.type = ['object', 'null'];

// The chart overrides these, so whatever they hold is harmless.
Object.assign(properties, {
  apiVersion: {},
  kind: {},
  admin: { properties: { calls: properties.admin.properties.calls } },
  listen: { properties: { trustedProxies: properties.listen.properties.trustedProxies } },
});

const usesKcp = has('kubernetes', isOn('kcp'));
const usesFiles = has('files', { type: 'object' });
const isOff = (key) => ({ properties: { [key]: { const: false } } });
const eachKind = (items) => ({ properties: { kinds: { items } } });

/** Those of config/conflicts.ts that JSON Schema can state. */
const conflicts = [
  implies(usesFiles, { properties: { kubernetes: { type: 'null' } } }),
  implies(usesFiles, { allOf: [isOff('aggregation'), isOff('frontDoor')] }),
  implies(usesKcp, isOff('aggregation')),
  implies(usesKcp, { properties: { runtimeNamespace: holds('workspace') } }),
  implies(usesKcp, eachKind({ properties: { runtimeNamespace: holds('workspace') } })),
  implies(usesKcp, eachKind({ not: has('idle', { type: 'object' }) })),
  eachKind({ anyOf: [needs('dataPlane'), has('pods', { type: 'object' })] }),
  implies(usesFiles, eachKind({ not: has('pods', { type: 'object' }) })),
  eachKind(implies(has('members'), isOff('namespaced'))),
  eachKind(implies(has('members'), { not: has('idle', { type: 'object' }) })),
  implies(
    has('runtimeNamespace', { not: holds('namespace') }),
    eachKind(implies(isOn('namespaced'), needs('runtimeNamespace'))),
  ),
];

const closed = (properties) => ({ type: 'object', additionalProperties: false, properties });
const [TEXT, FLAG] = [{ type: 'string' }, { type: 'boolean' }];

const keys = { existingSecret: TEXT, keyNames: { type: 'array', items: TEXT } };
const routes = {
  ingress: closed({ enabled: FLAG, className: TEXT, tlsSecret: TEXT, annotations: { type: 'object' } }),
  httpRoute: closed({ enabled: FLAG, parentRefs: { type: 'array' }, backendTLSPolicy: FLAG }),
};

/** The gateway's settings, with a Secret in place of key files, and the ways in from outside. */
const previews = closed({
  ...properties.previews.properties,
  url: { type: 'string', pattern: '^$|^[A-Za-z]+://[*][.]' },
  keyFiles: undefined,
  ...keys,
  ...routes,
});

/** Of what `suspend` can set: a dot-path, or a list of keys. */
const fieldPath = {
  anyOf: [
    {
      ...TEXT,
      pattern: '^[^.]+([.][^.]+)*$',
      not: { pattern: '^(apiVersion|kind|status)([.]|$)' },
      ...implies({ pattern: '^metadata([.]|$)' }, { pattern: '^metadata[.](labels|annotations)[.]' }),
    },
    { type: 'array', items: TEXT, minItems: 1 },
  ],
};

const idle = closed({
  admissionPolicy: FLAG,
  instances: closed({ enabled: FLAG, fields: { type: 'array', items: fieldPath } }),
});

const TEXTS = { type: 'object', additionalProperties: TEXT };
const optional = (properties) => closed({ enabled: FLAG, ...properties });

const monitoring = closed({
  serviceMonitor: optional({ labels: TEXTS, interval: { ...TEXT, pattern: '^([0-9]+(ms|s|m|h))+$' } }),
  prometheusRule: optional({ labels: TEXTS, selector: TEXT, without: { type: 'array', items: TEXT } }),
  dashboard: optional({ labels: TEXTS, annotations: TEXTS }),
});

const labelSelector = closed({ matchLabels: TEXTS, matchExpressions: { type: 'array' } });
/** Closed, since the API server drops a misspelt key, and what is left would let more in. */
const peer = closed({ namespaceSelector: labelSelector, podSelector: labelSelector, ipBlock: needs('cidr') });
const networkPolicy = optional({ scrapers: { type: 'array', items: { ...peer, minProperties: 1 } } });

const [LIST, MAP] = [{ type: 'array' }, { type: 'object' }];
const COUNT = { type: 'integer', minimum: 1 };
/** `--set` reads 1.2 as text, but 7 as a number. */
const NAME = { type: ['string', 'number'] };
const NAMES = { type: 'array', items: NAME };

const service = closed({
  type: { enum: ['ClusterIP', 'NodePort', 'LoadBalancer'] },
  annotations: TEXTS,
  nodePort: { ...COUNT, type: ['integer', 'null'], maximum: 65_535 },
  externalTrafficPolicy: { enum: ['', 'Cluster', 'Local'] },
  loadBalancerClass: TEXT,
  loadBalancerIP: TEXT,
  loadBalancerSourceRanges: { ...LIST, items: TEXT },
});

export const valuesSchema = {
  $schema,
  title: 'Values of the Sluice chart',
  ...closed({
    affinity: closed({ nodeAffinity: MAP, podAffinity: MAP, podAntiAffinity: MAP }),
    apiServiceAnnotations: TEXTS,
    autoscaling: optional({ minReplicas: COUNT, maxReplicas: COUNT, targetCPUUtilizationPercentage: COUNT }),
    block: optional({ configMap: TEXT }),
    config: { ...config, $schema: undefined, allOf: conflicts },
    extraEnv: { type: 'array', items: { ...has('name', TEXT), properties: { name: TEXT, value: TEXT } } },
    extraVolumeMounts: LIST,
    extraVolumes: LIST,
    flowControl: optional({ shares: COUNT }),
    ...routes,
    idle,
    image: closed({ repository: TEXT, tag: NAME, pullPolicy: { enum: ['Always', 'IfNotPresent', 'Never'] } }),
    imagePullSecrets: LIST,
    listenHost: { enum: ['', '0.0.0.0', '::'] },
    listenPort: { ...COUNT, maximum: 65_535, not: { const: 9090 } },
    monitoring,
    networkPolicy,
    nodeSelector: TEXTS,
    podAnnotations: TEXTS,
    podLabels: TEXTS,
    pods: closed({ instances: optional({ verbs: { ...LIST, minItems: 1, items: { enum: POD_VERBS } } }) }),
    previews,
    priorityClassName: TEXT,
    publicTls: closed({ terminated: FLAG, caBundle: { ...TEXT, pattern: '^$|-----BEGIN CERTIFICATE-----' } }),
    publicUrl: {
      ...TEXT,
      pattern: '^$|^https://([A-Za-z0-9][-A-Za-z0-9.]*|\\[[0-9A-Fa-f:.]+\\])(:[0-9]+)?/?$',
    },
    rbac: closed({
      namespaces: NAMES,
      allNamespaces: { type: ['boolean', 'null'] },
      patchEverywhere: FLAG,
      callerGroups: { type: 'array', items: TEXT },
      activityResources: NAMES,
      writableVerbs: { ...NAMES, type: ['array', 'null'] },
    }),
    replicas: { ...COUNT, minimum: 0 },
    resources: closed({ requests: MAP, limits: MAP, claims: LIST }),
    service,
    skipCRDs: FLAG,
    tls: optional({ existingSecret: TEXT, caBundle: TEXT }),
    tokens: closed({ enabled: { type: ['boolean', 'null'] }, ...keys }),
    tolerations: LIST,
    // Helm passes these to a chart that is another's dependency.
    global: MAP,
    enabled: FLAG,
  }),
};
