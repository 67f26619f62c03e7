import type { Config } from '../../../config/config.js';
import { sha256 } from '../../../contract/caller.js';
import { type Manifest, textAt, walk } from '../../../contract/dot-path.js';
import type { ObjectRef } from '../../../contract/object-ref.js';
import { itemKey } from '../../../kube/informer.js';
import type { Validity, WatchedRights } from '../../watching.js';
import { Decisions } from './decisions.js';
import { type RoleScope, scopeOfRole } from './role-scope.js';
import type { KubernetesWatchedStore } from './store.js';
import { OVERHEAD_BYTES, type Watches, type WatchOf } from './watches.js';

const RBAC = { group: 'rbac.authorization.k8s.io', version: 'v1' };
/** What a string costs besides its text. */
const NAME_BYTES = 32;

/** A role or a binding. */
interface RbacObject {
  readonly namespace: string | undefined;
  /** Of the fields that bear on rights. */
  readonly digest: string;
  readonly bytes: number;
}

/** Only one that is about a served kind is kept. */
interface Role extends RbacObject {
  readonly scope: RoleScope;
}

interface Binding extends RbacObject {
  /** Its `itemKey`. */
  readonly role: string;
  readonly isOfClusterRole: boolean;
}

/** Watches roles and bindings, to tell when a decision may no longer hold. */
export class KubernetesWatchedRights implements WatchedRights {
  private readonly decisions: Decisions;
  private readonly ttlMs: number;
  private readonly ofCluster: WatchOf<unknown>[] = [];
  private readonly ofNamespaces: WatchOf<unknown>[] = [];

  constructor(
    private readonly watches: Watches,
    private readonly store: Pick<KubernetesWatchedStore, 'holds'>,
    { catalog, cacheSeconds, decisionMs }: Config,
  ) {
    const boundMs = cacheSeconds * 1000;
    const kinds = [...catalog.kinds.values()];
    this.ttlMs = decisionMs;
    this.decisions = new Decisions(boundMs, decisionMs);

    const follow = <Item extends RbacObject>(
      resource: string,
      convert: (object: Manifest) => Item | undefined,
      scopesOf: (before: Item | undefined, now: Item | undefined) => RoleScope[],
    ): WatchOf<Item> => {
      const namespaced = !resource.startsWith('cluster');
      const watched = { resource: { ...RBAC, resource }, namespaced, boundMs };
      const watchOf: WatchOf<Item> = watches.follow<Item>(watched, (within) => {
        const note = (namespace: string | undefined, scope: RoleScope): void =>
          this.decisions.noteChange(namespace, scope, watchOf.peek(within)?.confirmedAt ?? 0);
        return {
          convert(object, before) {
            const item = convert(object);
            if (item?.digest === before?.digest) return before;
            watches.requireRoomFor(growthOf(before, item));
            return item;
          },
          onChange(now, before) {
            watches.bytes += growthOf(before, now);
            for (const scope of scopesOf(before, now)) note((now ?? before)?.namespace, scope);
          },
          onList: () => note(within, 'all'),
        };
      });
      (namespaced ? this.ofNamespaces : this.ofCluster).push(watchOf);
      return watchOf;
    };

    const roleOf = (object: Manifest): Role | undefined => {
      const scope = scopeOfRole(object, kinds);
      if (scope.length === 0) return undefined;
      return { scope, ...rbacObjectOf(object, ['rules'], scope === 'all' ? [] : scope) };
    };
    // What a role gains counts too: its binding may have been removed before the gain is seen.
    const ofRole = (...roles: (Role | undefined)[]): RoleScope[] => roles.map((role) => role?.scope ?? []);
    const roles = follow('roles', roleOf, ofRole);
    const clusterRoles = follow('clusterroles', roleOf, ofRole);

    // A new binding takes nothing away.
    const ofBinding = (before: Binding | undefined): RoleScope[] => {
      if (!before) return [];
      const { namespace, role, isOfClusterRole } = before;
      const watch = isOfClusterRole ? clusterRoles.peek(undefined) : roles.peek(namespace);
      return [watch?.items.get(role)?.scope ?? []];
    };
    follow('rolebindings', bindingOf, ofBinding);
    follow('clusterrolebindings', bindingOf, ofBinding);
  }

  validityOf(ref: ObjectRef, askedAt: number): Validity | undefined {
    const needed = ref.namespace === undefined ? this.ofCluster : [...this.ofCluster, ...this.ofNamespaces];
    // Whoever has a right in the whole cluster is allowed in any namespace that they make up.
    const isInUse = this.watches.namespaces.has(ref.namespace ?? '') || this.store.holds(ref);
    const live = needed.flatMap((watchOf) => (isInUse ? watchOf : watchOf.peek)(ref.namespace)?.token ?? []);
    const decision = live.length === needed.length ? this.decisions.keep(ref, askedAt) : undefined;
    return decision && { ttlMs: this.ttlMs, tokens: [decision, ...live] };
  }

  onChange(listener: (isAffected: (ref: ObjectRef) => boolean) => void): void {
    this.decisions.listener = listener;
  }
}

/** `names` are the texts that are kept with it. */
function rbacObjectOf(object: Manifest, paths: readonly string[], names: readonly string[]): RbacObject {
  const digest = sha256(JSON.stringify(paths.map((path) => walk(object, path))));
  const bytes = names.reduce((sum, name) => sum + NAME_BYTES + Buffer.byteLength(name), OVERHEAD_BYTES);
  return { namespace: textAt(object, 'metadata.namespace'), digest, bytes };
}

function bindingOf(object: Manifest): Binding {
  const isOfClusterRole = textAt(object, 'roleRef.kind') === 'ClusterRole';
  const namespace = isOfClusterRole ? undefined : textAt(object, 'metadata.namespace');
  const role = itemKey(namespace, textAt(object, 'roleRef.name'));
  return { role, isOfClusterRole, ...rbacObjectOf(object, ['subjects', 'roleRef'], [role]) };
}

function growthOf(before: RbacObject | undefined, now: RbacObject | undefined): number {
  return (now?.bytes ?? 0) - (before?.bytes ?? 0);
}
