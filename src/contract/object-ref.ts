import type { Address } from './address.js';
import type { Contract } from './contract.js';
import type { Manifest } from './dot-path.js';
import { isLogicalCluster } from './names.js';
import { Refusal } from './refusal.js';

/** A resource that has a data plane. */
export interface Kind {
  readonly group: string;
  readonly version: string;
  readonly resource: string;
  /** The `kind` in its manifests, where that cannot be told from the resource's name. */
  readonly kind?: string | undefined;
  readonly namespaced: boolean;
  /** A pattern with `{workspace}`, `{namespace}` and `{name}`, as are the values of `serviceLabels`. */
  readonly runtimeNamespace: string;
  readonly serviceLabels: Readonly<Record<string, string>>;
  /** The labels that an object must carry to be served. */
  readonly selector?: Readonly<Record<string, string>> | undefined;
  /** For a cluster-scoped object that is deployed to many namespaces: `path` leads to a map of them. */
  readonly members?: { readonly path: string; readonly field: string; readonly equals: unknown } | undefined;
  /** Absent if each object's contract is in the Template that its `spec.template` names. */
  readonly contract?: Contract;
}

/** The objects that declare contracts, for the kinds that have none of their own. */
export interface Templates {
  readonly kind: Kind;
  /** Throws a Refusal. */
  contractOf(name: string, template: Manifest | undefined): Contract;
}

/** What one gateway serves. */
export interface Catalog {
  readonly kinds: ReadonlyMap<string, Kind>;
  readonly templates: Templates | undefined;
  /** The only workspace, or undefined on kcp, where the address names it. */
  readonly workspace: string | undefined;
}

/** The object that a request is about. */
export interface ObjectRef {
  readonly kind: Kind;
  readonly workspace: string;
  readonly namespace: string | undefined;
  /** Empty for a whole collection, as in an access review. */
  readonly name: string;
  /** Unique among all objects. */
  readonly key: string;
}

export function objectRefOf(
  kind: Kind,
  workspace: string,
  namespace: string | undefined,
  name: string,
): ObjectRef {
  return {
    kind,
    workspace,
    namespace,
    name,
    key: `${workspace}/${kind.resource}/${namespace ?? ''}/${name}`,
  };
}

export function locate(address: Address, catalog: Catalog): ObjectRef {
  const kind = kindNamed(address.resource, catalog);
  const needsNamespace = kind.namespaced || kind.members !== undefined;
  if (needsNamespace !== (address.namespace !== undefined)) {
    throw notFound(`an address of ${kind.resource} ${needsNamespace ? 'needs a' : 'takes no'} namespace`);
  }
  return objectRefOf(kind, workspaceOf(address.workspace, catalog), address.namespace, address.name);
}

export function kindNamed(resource: string, { kinds }: Catalog): Kind {
  const kind = kinds.get(resource);
  if (!kind) throw notFound(`no such resource; this gateway serves ${[...kinds.keys()].join(', ')}`);
  return kind;
}

export function contractNamed(
  name: string,
  template: Manifest | undefined,
  { templates }: Catalog,
): Contract {
  if (!templates) throw new Refusal(404, 'contract', 'this gateway serves no Templates');
  return templates.contractOf(name, template);
}

/** The workspace decides the runtime namespace, so without kcp a caller must not get to choose it. */
export function workspaceOf(workspace: string | undefined, catalog: Catalog): string {
  if (catalog.workspace !== undefined) {
    if (workspace === undefined || workspace === catalog.workspace) return catalog.workspace;
    throw notFound('no such workspace');
  }
  if (workspace !== undefined && isLogicalCluster(workspace)) return workspace;
  throw notFound('no such workspace; the address needs a logical-cluster ID (lowercase letters and digits)');
}

/** Fills in a `runtimeNamespace` or `serviceLabels` pattern. */
export function expand(pattern: string, ref: ObjectRef): string {
  return pattern
    .replaceAll('{workspace}', ref.workspace)
    .replaceAll('{namespace}', ref.namespace ?? 'default')
    .replaceAll('{name}', ref.name);
}

export function noSuchObject({ kind, name }: ObjectRef): Refusal {
  return new Refusal(404, 'authorize', `${kind.resource}.${kind.group} "${name}" not found`);
}

function notFound(message: string): Refusal {
  return new Refusal(404, 'parse', message);
}
