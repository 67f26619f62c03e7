import type { ApiServerAccess } from '../../contract/api-access.js';
import type { Caller } from '../../contract/caller.js';
import type { Contract } from '../../contract/contract.js';
import type { Manifest } from '../../contract/dot-path.js';
import { type Catalog, contractNamed, noSuchObject, type ObjectRef } from '../../contract/object-ref.js';
import { forbidden, GET, type Permission } from '../../contract/permission.js';
import { Refusal } from '../../contract/refusal.js';
import { accountOf, checkAccount } from '../../contract/service-account.js';
import { checkInScope, isBoundObject, isInScope, OutOfScope, scopeOf } from '../../contract/token-scope.js';
import { acceptsConnections } from '../../http/client/try-connect.js';
import type { Authorizer } from '../../sources/authorizer.js';
import type { ObjectStore, Selectable, Selection, Selector } from '../../sources/object-store.js';
import type { Watching } from '../../sources/watching.js';
import type { InvalidationToken } from '../../support/invalidation.js';
import type { Identities } from '../auth/identities.js';
import { confineSecret, confineService, type ServicePort } from '../confinement/confine.js';
import {
  type Candidate,
  candidatesOf,
  type Endpoint,
  operatorEndpoint,
  podEndpoint,
} from '../confinement/endpoints.js';
import type { Target } from '../confinement/resolve.js';
import type { WorkloadReads } from '../transport/transport.js';
import { type Cache, type Lifetime, type Lookup, load } from './cache.js';
import type { CheckedReads } from './checks.js';
import { Dependencies } from './dependencies.js';
import type { LookupCaches } from './lookup-caches.js';
import { oneByOne } from './lookup-limiter.js';

/** What the lookups of all decisions share. */
export interface LookupSources {
  readonly authorizer: Authorizer;
  readonly store: ObjectStore;
  /** With it, `store` is its store. */
  readonly watching?: Watching | undefined;
  readonly caches: LookupCaches;
  readonly identities: Identities;
  readonly catalog: Catalog;
  incarnationOf(object: Manifest): string;
  /** In place of the store's own. */
  readonly ttlMs?: ObjectStore['ttlMs'];
}

/** The reads behind one decision, through the caches. */
export class Lookups implements CheckedReads, WorkloadReads {
  readonly dependencies = new Dependencies();
  /** Of the object that has been read. What is cached of a workload does not pass to a new object of that name. */
  private incarnation: string | undefined;
  private tokens: readonly InvalidationToken[] = [];

  /** With `refresh`, entries that are due are loaded again, though they have not expired yet. */
  constructor(
    private readonly sources: LookupSources,
    private readonly refresh = false,
    private readonly readMany = oneByOne,
  ) {}

  /** The object, if the caller may get it. Each `generation` is cached apart, since it may be newer than another's copy. */
  async object(caller: Caller, ref: ObjectRef, generation?: string): Promise<Manifest> {
    this.tokens = [this.sources.caches.tokens.of(ref.key)];
    let object = await this.authorizedObject(caller, ref, generation);
    // A token may have been made for a newer object than the cached one.
    if (!isBoundObject(caller, object)) object = await this.storedObject(ref, scopeOf(caller)?.object?.uid);
    if (!isBoundObject(caller, object))
      throw new OutOfScope(`an earlier "${ref.name}", which has been deleted`);
    this.incarnation = this.sources.incarnationOf(object);
    return object;
  }

  private get ttlMs(): ObjectStore['ttlMs'] {
    return this.sources.ttlMs ?? this.sources.store.ttlMs;
  }

  private async authorizedObject(caller: Caller, ref: ObjectRef, generation?: string): Promise<Manifest> {
    const { authorizer, watching, caches } = this.sources;
    if (caller.type === 'token' && !ref.kind.members && !watching?.store.covers(ref)) {
      return this.read(caches.objects, `${caller.key} ${ref.key}`, {
        ttlMs: Math.min(authorizer.ttlMs, this.ttlMs.volatile),
        tokens: this.tokens,
        ask: () => authorizer.readAs(caller, ref),
        check: (object) => object,
      });
    }
    // The object is watched, there is no token to read with, or the caller has the right in one namespace only.
    await this.require(caller, ref, GET);
    return this.storedObject(ref, generation);
  }

  /** With the gateway's own credential. Check the caller's right first. */
  storedObject(ref: ObjectRef, generation?: string): Promise<Manifest> {
    const { store, watching, caches } = this.sources;
    const key = generation ? `${ref.key} ${generation}` : ref.key;
    return this.read(caches.objects, key, {
      ask() {
        if (generation) watching?.store.markStale(ref);
        return store.object(ref);
      },
      check(object) {
        if (!object) throw noSuchObject(ref);
        return object;
      },
      ...this.fromStore('volatile'),
      tokens: [caches.tokens.of(ref.key)],
    });
  }

  /** Throws unless the caller has the permission. */
  async require(caller: Caller, ref: ObjectRef, permission: Permission): Promise<void> {
    const { authorizer, watching, caches, identities } = this.sources;
    checkInScope(caller, ref);
    if (scopeOf(caller)) await this.requireAccount(caller, Infinity);
    await this.read(caches.reviews, reviewKey(caller, ref, permission), {
      ttlMs: authorizer.ttlMs,
      async ask(): Promise<boolean> {
        if (await authorizer.allows(caller, ref, permission)) return true;
        throw forbidden(await identities.nameSoon(caller, ref.workspace), ref, permission);
      },
      check: (allowed) => allowed,
      validityOf: (_allowed, askedAt) => watching?.rights?.validityOf(ref, askedAt),
    });
  }

  /** For a list, which leaves out what is denied. Unlike a refusal, a denial here is kept, for at least `deniedMs`. */
  async allows(caller: Caller, ref: ObjectRef, permission: Permission, deniedMs = 0): Promise<boolean> {
    const { authorizer, watching, caches } = this.sources;
    if (!isInScope(caller, ref)) return false;
    if (scopeOf(caller)) await this.requireAccount(caller, Infinity);
    const denial = { ttlMs: Math.max(deniedMs, authorizer.ttlMs), tokens: [] };
    return this.read(caches.reviews, `may ${reviewKey(caller, ref, permission)}`, {
      ttlMs: authorizer.ttlMs,
      ask: () => authorizer.allows(caller, ref, permission),
      check: (allowed) => allowed,
      validityOf: (allowed, askedAt) => (allowed ? watching?.rights?.validityOf(ref, askedAt) : denial),
    });
  }

  /** For a caller who was authenticated earlier, at the time `since` or before. Throws if they were a ServiceAccount that is gone. */
  async requireAccount(caller: Caller, since: number): Promise<void> {
    const { authorizer, caches } = this.sources;
    const name = accountOf(caller);
    if (!name) return;
    // By caller, so that a new account of that name is never compared with a cached old one.
    const account = await this.read(caches.accounts, caller.key, {
      ttlMs: authorizer.ttlMs,
      ask: async () => (authorizer.serviceAccount ? authorizer.serviceAccount(name) : ('unknown' as const)),
      check: (found) => found,
    });
    if (account !== 'unknown') checkAccount(caller, account, since);
  }

  contract(template: string): Promise<Contract> {
    const { store, caches } = this.sources;
    return this.read(caches.templates, template, {
      ask: () => store.template(template),
      check: (manifest) => contractNamed(template, manifest, this.sources.catalog),
      ...this.fromStore('volatile'),
      tokens: [],
    });
  }

  servicePort(target: Target): Promise<ServicePort> {
    const { store, caches } = this.sources;
    const { namespace, service, port, labels } = target;
    const key = JSON.stringify([this.incarnation, namespace, service, port, labels]);
    return this.read(caches.services, key, {
      about: 'workload',
      ask: () => store.service(namespace, service),
      check: (manifest) => confineService(target, manifest),
      ...this.fromStore('stable'),
    });
  }

  candidates(target: Target, port: ServicePort): Promise<Candidate[]> {
    const { store, caches } = this.sources;
    const { namespace, service } = target;
    const key = `${this.incarnation} ${namespace}/${service}:${port.name}:${port.isUnlisted ? port.number : ''}`;
    return this.read(caches.slices, key, {
      about: 'workload',
      ask: () => store.endpointSlices(namespace, service),
      check: (slices) => candidatesOf(target, port, slices),
      ...this.fromStore('volatile'),
    });
  }

  async confine(namespace: string, candidates: readonly Candidate[]): Promise<Endpoint[]> {
    const { store, caches } = this.sources;
    const readPod = store.pod;
    if (!readPod) return candidates.map((candidate) => operatorEndpoint(candidate, namespace));
    const checked = await this.readMany(candidates, async (candidate) => {
      const { pod, state } = candidate;
      if (!pod) return undefined;
      return this.read(caches.pods, JSON.stringify([this.incarnation, namespace, candidate]), {
        about: 'workload',
        ask: () => readPod(namespace, pod.name),
        check: (manifest) => podEndpoint(candidate, manifest),
        ...this.fromStore(state === 'ready' ? 'stable' : 'volatile'),
      });
    });
    return checked.filter((endpoint) => endpoint !== undefined);
  }

  async select<Item>(
    from: Selectable<Item>,
    namespace: string | undefined,
    selector: Selector = {},
  ): Promise<readonly Item[]> {
    const { store, caches } = this.sources;
    const { isOfRuntime, group, resource } = from.resource;
    const key = JSON.stringify([this.incarnation, isOfRuntime, group, resource, namespace, selector]);
    const { items } = await this.read(caches.selections, key, {
      about: 'pods',
      async ask(): Promise<Selection<unknown>> {
        if (!store.select) throw new Refusal(501, 'confine', `only a cluster has ${resource}`);
        return store.select(from, namespace, selector);
      },
      check: (selection) => selection,
      ...this.fromStore('volatile'),
    });
    return items as readonly Item[];
  }

  async token(target: Target): Promise<string | undefined> {
    const { store, caches } = this.sources;
    const { namespace, secret, labels } = target;
    if (secret === undefined) return undefined;
    const key = JSON.stringify([this.incarnation, namespace, secret, labels]);
    return this.read(caches.secrets, key, {
      about: 'credential',
      ask: () => store.secret(namespace, secret),
      check: (manifest) => confineSecret(target, manifest),
      ...this.fromStore('stable'),
    });
  }

  async apiServerAccess(): Promise<ApiServerAccess> {
    const ask = this.sources.store.runtimeAccess;
    if (!ask) throw new Error('this source has no API server');
    return this.read(this.sources.caches.credential, '', {
      about: 'credential',
      ttlMs: this.ttlMs.volatile,
      ask,
      check: (access) => access,
    });
  }

  /** A Pod with no readiness probe is ready before its program listens. */
  async isListening(endpoint: Endpoint): Promise<boolean> {
    const answer = await this.read(this.sources.caches.listening, endpoint.key, {
      about: 'workload',
      ttlMs: this.ttlMs.volatile,
      tokens: this.tokens,
      ask: () => acceptsConnections(endpoint),
      check: (accepts) => accepts || undefined,
    });
    return answer === true;
  }

  private fromStore(type: keyof ObjectStore['ttlMs']): Lifetime {
    const { watching } = this.sources;
    return {
      ttlMs: this.ttlMs[type],
      tokens: this.tokens,
      validityOf: (answer) => (answer ? watching?.store.validityOf(answer) : undefined),
    };
  }

  private async read<Answer, Value>(
    cache: Cache<Value>,
    key: string,
    lookup: Lookup<Answer, Value>,
  ): Promise<Value> {
    try {
      const entry = await cache.read(key, () => load(lookup), this.refresh, lookup.tokens);
      this.dependencies.add(entry, lookup.about);
      return entry.value;
    } catch (error) {
      this.dependencies.addFailure(this.ttlMs.volatile);
      throw error;
    }
  }
}

function reviewKey(caller: Caller, ref: ObjectRef, { verb, subresource = '' }: Permission): string {
  return `${caller.key} ${ref.key} ${verb} ${subresource}`;
}
