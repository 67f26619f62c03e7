const LABEL = /^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?$/;
const SUBDOMAIN = /^[a-z0-9]+(?:(?:-+|\.)[a-z0-9]+)*$/;
const VERB = /^[A-Za-z0-9][-\w.]*$/;
const LOGICAL_CLUSTER = /^[a-z0-9]+$/;

/** In a pattern, such as a `runtimeNamespace`. */
export const PLACEHOLDER = /\{(?:workspace|namespace|name)\}/g;

/** The name of a namespace or a Service (an RFC 1123 label). */
export function isLabel(value: unknown): value is string {
  return typeof value === 'string' && value.length <= 63 && LABEL.test(value);
}

/** The name of any other object (an RFC 1123 subdomain). */
export function isObjectName(value: unknown): value is string {
  return typeof value === 'string' && value.length <= 253 && SUBDOMAIN.test(value);
}

/** The name of a verb or a component. */
export function isVerbName(value: string): boolean {
  return value.length <= 253 && VERB.test(value);
}

/** kcp's ID of a workspace. It has no `-`, so two IDs never derive the same runtime namespace. */
export function isLogicalCluster(value: string): boolean {
  return value.length <= 63 && LOGICAL_CLUSTER.test(value);
}

export function isPort(value: unknown): value is number {
  return typeof value === 'number' && Number.isInteger(value) && value >= 1 && value <= 65_535;
}
