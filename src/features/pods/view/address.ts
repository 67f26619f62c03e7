import { isLabel, isObjectName } from '../../../contract/names.js';
import { type Catalog, type Kind, workspaceOf } from '../../../contract/object-ref.js';
import { Refusal } from '../../../contract/refusal.js';
import { ALL_KINDS, parseViewUrl } from '../../../protocol/pod-view.js';

const RESOURCE_PATH =
  /^\/(?:api|apis\/([^/]+))\/([^/]+)(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+)(?:\/([^/]+))?)?\/?$/;

/** The kinds that one view shows. */
export interface View {
  readonly name: string;
  readonly workspace: string;
  /** With the kind that has Templates, any of which may have `pods`. */
  readonly kinds: readonly Kind[];
}

/** The objects of a kind, their Pods, or the events of both. */
export type Shown = Kind | 'pods' | 'events';

export interface ViewAddress {
  readonly view: View;
  /** Below the view's root, as a Kubernetes API server would see it. */
  readonly path: string;
  readonly query: string;
  readonly target: Target | undefined;
}

export interface Target {
  readonly shown: Shown;
  /** Absent for all. */
  readonly namespace: string | undefined;
  readonly name?: string | undefined;
  readonly subresource?: string | undefined;
}

export function parseViewAddress(url: string, catalog: Catalog): ViewAddress {
  const { workspace, resource = '', path = '/', query = '' } = parseViewUrl(url) ?? {};
  const kinds = [...catalog.kinds.values()].filter((kind) =>
    resource === ALL_KINDS ? !kind.contract || kind.contract.pods : kind.resource === resource,
  );
  const view = { name: resource, workspace: workspaceOf(workspace, catalog), kinds };
  const [, group = '', version, namespace, plural = '', name, subresource] = RESOURCE_PATH.exec(path) ?? [];
  const shown = shownAs(group, plural, view);
  if (!shown || version !== versionOf(shown)) return { view, path, query, target: undefined };
  if ((namespace !== undefined && !isLabel(namespace)) || (name !== undefined && !isObjectName(name)))
    throw new Refusal(
      400,
      'parse',
      'the namespace or the name in the address is not a valid Kubernetes name',
    );
  const isNamespaced = typeof shown === 'string' || shown.namespaced;
  const fits = isNamespaced ? name === undefined || namespace !== undefined : namespace === undefined;
  return { view, path, query, target: fits ? { shown, namespace, name, subresource } : undefined };
}

export function shownAs(group: string, resource: string, view: View): Shown | undefined {
  if (group === '') return resource === 'pods' || resource === 'events' ? resource : undefined;
  return readableKinds(view).find((kind) => kind.group === group && kind.resource === resource);
}

/** Those whose objects are there to read. An object with members would tell of other namespaces. */
export function readableKinds({ kinds }: View): Kind[] {
  return kinds.filter(({ contract, members }) => contract && !members);
}

function versionOf(shown: Shown): string {
  return typeof shown === 'string' ? 'v1' : shown.version;
}

export function notInView(code: 404 | 405): Refusal {
  const offers =
    'get, list and watch of your workloads, their pods and events, and logs, exec, cp and port-forward';
  return new Refusal(
    code,
    'parse',
    `this is Sluice's read-only view, and not a whole Kubernetes API; it offers ${offers}`,
  );
}
