import type { Contract, Verbs } from '../../contract/contract.js';
import { isLabel, isObjectName } from '../../contract/names.js';
import {
  type Catalog,
  type Kind,
  kindNamed,
  type ObjectRef,
  objectRefOf,
  workspaceOf,
} from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';
import { parseViewUrl } from '../../protocol/pod-view.js';

// Objects shown as Pods, so that kubectl and Kubernetes' client libraries work on them.

const PODS = /^\/api\/v1(?:\/namespaces\/([^/]+))?\/pods(?:\/([^/]+)(?:\/([^/]+))?)?\/?$/;
const MAIN = 'main';

/** What a URL under a view asks for. */
export interface ViewAddress {
  readonly kind: Kind;
  readonly workspace: string;
  /** The path below the view's root, as a Kubernetes API server would see it. */
  readonly path: string;
  readonly query: string;
  /** Set if the path is that of Pods. */
  readonly pods: PodsPath | undefined;
}

export interface PodsPath {
  /** As the URL has it. It gives no right. */
  readonly namespace: string | undefined;
  readonly name: string | undefined;
  readonly subresource: string | undefined;
}

export function parseViewAddress(url: string, catalog: Catalog): ViewAddress {
  const { workspace, resource = '', path = '/', query = '' } = parseViewUrl(url) ?? {};
  const view = {
    kind: kindNamed(resource, catalog),
    workspace: workspaceOf(workspace, catalog),
    path,
    query,
  };
  const match = PODS.exec(path);
  if (!match) return { ...view, pods: undefined };
  const [, namespace, name, subresource] = match;
  if (name !== undefined && namespace === undefined) throw notInView();
  if ((namespace !== undefined && !isLabel(namespace)) || (name !== undefined && !isObjectName(name)))
    throw new Refusal(
      400,
      'parse',
      'the namespace or the name in the address is not a valid Kubernetes name',
    );
  return { ...view, pods: { namespace, name, subresource } };
}

/** A cluster-scoped object is reviewed at cluster scope, or a Role in any namespace would open every one. */
export function podRef({ kind, workspace, pods }: ViewAddress, name: string): ObjectRef {
  return objectRefOf(kind, workspace, kind.namespaced || kind.members ? pods?.namespace : undefined, name);
}

export function notInView(code: 404 | 405 = 404): Refusal {
  return new Refusal(
    code,
    'parse',
    "this is Sluice's read-only view of your instances as Pods, and not a whole Kubernetes API; " +
      'it offers get, list and watch of pods, and logs, exec, cp and port-forward',
  );
}

/** A component, or the object's own verbs. */
export interface Container {
  readonly name: string;
  readonly component: string | undefined;
  readonly verbs: Verbs;
}

/** In order of name. There is always at least one. */
export function containersOf({ verbs, components }: Pick<Contract, 'verbs' | 'components'>): Container[] {
  const containers: Container[] = [...components].map(([name, verbs]) => ({ name, component: name, verbs }));
  if (!components.has(MAIN) && (verbs.has('log') || components.size === 0))
    containers.push({ name: MAIN, component: undefined, verbs });
  return containers.sort((a, b) => (a.name < b.name ? -1 : 1));
}

export function defaultContainer(containers: readonly Container[]): Container {
  return (
    containers.find(({ verbs }) => verbs.has('log') || verbs.has('exec')) ?? (containers[0] as Container)
  );
}

export function findContainer(contract: Contract, name: string | undefined): Container {
  const containers = containersOf(contract);
  const found = name ? containers.find((container) => container.name === name) : defaultContainer(containers);
  if (found) return found;
  const names = containers.map((container) => container.name).join(', ');
  throw new Refusal(400, 'contract', `there is no such container; choose one of: ${names}`);
}
