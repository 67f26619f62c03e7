import { isLabel, isObjectName, isVerbName } from '../../contract/names.js';
import type { ClientFlags } from '../connect.js';

const SUFFIX = 'sluice(?:-[a-z0-9]+)*';
const HOST = new RegExp(`^([^/]*)\\.${SUFFIX}$`, 'i');
/** No Kubernetes name holds `_` or `+`, and a namespace holds no dot. */
const PARTS = /^(?:([^_+]+)_)?([^_+]+?)(?:\+([^.]+))?(?:\.([^.+]+))?$/;

export function isSuffix(text: string): boolean {
  return new RegExp(`^${SUFFIX}$`).test(text);
}

/** What a NAME stands for. If it is a host name, its parts beat the flags. */
export function targetOf(typed: string, flags: ClientFlags): { target: string; flags: ClientFlags } {
  const [, host] = HOST.exec(typed) ?? [];
  if (host === undefined) return { target: typed, flags };
  const [, resource, name, component, namespace] = PARTS.exec(host.toLowerCase()) ?? [];
  const isValid =
    isObjectName(name) &&
    (resource === undefined || isObjectName(resource)) &&
    (component === undefined || isVerbName(component)) &&
    (namespace === undefined || isLabel(namespace));
  if (!isValid)
    throw new Error(`"${typed}" is not of the form [RESOURCE_]NAME[+COMPONENT][.NAMESPACE].sluice`);
  return {
    target: resource ? `${resource}/${name}` : name,
    flags: { ...flags, namespace: namespace ?? flags.namespace, component: component ?? flags.component },
  };
}
