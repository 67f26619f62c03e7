import type { Contract } from '../../contract/contract.js';
import { type Manifest, textAt, walk } from '../../contract/dot-path.js';
import { isObjectName } from '../../contract/names.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { messageOf } from '../../contract/refusal.js';
import { nameInRef, runtimeNamespaceOf } from '../../core/confinement/resolve.js';
import type { RuntimeObject } from '../../sources/source.js';

export const ACTIVITY_ANNOTATION = 'faros.sh/last-activity';
const REF_PATH = 'status.runtimeRef';
const API_VERSION = /^([^/]+)\/v\d+(?:(?:alpha|beta)\d+)?$/;

/** Where activity is written, or why it cannot be. */
export type MarkerOrReason = { readonly marker: RuntimeObject } | { readonly reason: string };

declare module '../../core/call/instance.js' {
  interface Instance {
    activity?: MarkerOrReason;
  }
}

/** The runtime object that carries an instance's activity annotation. */
export function resolveMarker(ref: ObjectRef, object: Manifest, contract: Contract): MarkerOrReason {
  const expected = contract.runtimeResource;
  if (!expected)
    return {
      reason: contract.template ? `${contract.owner} has no instanceCRD` : 'only Instances have a marker',
    };
  try {
    const namespace = runtimeNamespaceOf(ref);
    const name = nameInRef(object, REF_PATH, namespace, isObjectName);
    const apiVersion = textAt(object, `${REF_PATH}.apiVersion`) ?? '';
    const { group, resource } = expected;
    if (API_VERSION.exec(apiVersion)?.[1] !== group || walk(object, `${REF_PATH}.resource`) !== resource) {
      return { reason: `${REF_PATH} must name one of ${resource}.${group}` };
    }
    return { marker: { apiVersion, resource, namespace, name } };
  } catch (error) {
    return { reason: messageOf(error) };
  }
}
