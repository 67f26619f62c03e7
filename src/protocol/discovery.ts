import { API_GROUP, API_VERSION } from '../contract/address.js';
import type { Catalog, Kind } from '../contract/object-ref.js';

/** An Instance's verbs depend on its Template, so discovery can list only the customary ones. */
const CUSTOMARY_VERBS = ['log', 'proxy', 'portforward', 'exec', 'files'];
const DISCOVERY_PATH = /^(?:\/clusters\/[^/]+)?\/apis\/subresources\.sluice\.dev\/v1alpha1\/?(?:\?|$)/;

export function isDiscoveryPath(url: string): boolean {
  return DISCOVERY_PATH.test(url);
}

/** A `name` is as `instances/log`. */
export function subresourcesOf({ kinds }: Catalog): { name: string; namespaced: boolean }[] {
  return [...kinds.values()].flatMap((kind) =>
    verbNames(kind).map((verb) => ({
      name: `${kind.resource}/${verb}`,
      namespaced: kind.namespaced || kind.members !== undefined,
    })),
  );
}

/** Only subresources are listed: a resource named `instances` here would make `kubectl get instances` ambiguous. */
export function discoveryDocument(catalog: Catalog): string {
  const common = { singularName: '', kind: 'Subresource', verbs: ['get', 'create'] };
  return JSON.stringify({
    kind: 'APIResourceList',
    apiVersion: 'v1',
    groupVersion: `${API_GROUP}/${API_VERSION}`,
    resources: subresourcesOf(catalog).map((subresource) => ({ ...subresource, ...common })),
  });
}

function verbNames({ contract }: Kind): string[] {
  if (!contract) return CUSTOMARY_VERBS;
  return [
    ...new Set([contract.verbs, ...contract.components.values()].flatMap((verbs) => [...verbs.keys()])),
  ];
}
