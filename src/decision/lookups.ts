import type { ApiServerAccess } from '../contract/api-access.js';
import type { Caller } from '../contract/caller.js';
import { confineSecret, confineService, type ServicePort } from '../contract/confine.js';
import type { Contract } from '../contract/contract.js';
import { type Manifest, textAt } from '../contract/dot-path.js';
import { type Candidate, candidatesOf, type Endpoint, podEndpoint } from '../contract/endpoints.js';
import { wokenAtOf } from '../contract/idle-state.js';
import { noSuchObject, type ObjectRef } from '../contract/object-ref.js';
import { forbidden, GET, type Permission } from '../contract/permission.js';
import type { Generation } from '../contract/preview.js';
import type { Target } from '../contract/resolve.js';
import { accountOf, checkAccount } from '../contract/service-account.js';
import { contractOfTemplate } from '../contract/template.js';
import { acceptsConnections } from '../http/client/try-connect.js';
import type { Authorizer } from '../sources/authorizer.js';
import type { ObjectStore, Reach } from '../sources/object-store.js';
import type { Watching } from '../sources/watching.js';
import type { Version } from '../support/versions.js';
import type { Cache, Dated } from './cache.js';
import type { CheckedReads } from './checks.js';
import { Dependencies } from './dependencies.js';
import { type Lifetime, type Lookup, load } from './load.js';
import type { LookupCaches } from './lookup-caches.js';
import type { UserNames } from './user-names.js';

/** What the lookups of all decisions share. */
export interface LookupSources {
  readonly authorizer: Authorizer;
  readonly store: ObjectStore;
  /** With it, `store` is its store. */
  readonly watching?: Watching | undefined;
  readonly caches: LookupCaches;
  readonly userNames: UserNames;
  /** In place of the store's own. */
  readonly ttlMs?: ObjectStore['ttlMs'];
}

/** The reads behind one decision, through the caches. */
export class Lookups implements CheckedReads {
  readonly dependencies = new Dependencies();
  /** Of the object that has been read. What is cached of a workload does not pass to a new object of that name, or across a wake. */
  private incarnation: string | undefined;
  private versions: readonly Version[] = [];

  /** With `refresh`, entries that are due are loaded again, though they have not expired yet. */
  constructor(
    private readonly sources: LookupSources,
    private readonly refresh: boolean,
  ) {}

  get reach(): Reach {
    return this.sources.store.reach;
  }

  /** The object, if the caller may get it. Each `generation` is cached apart, since it may be newer than another's copy. */
  async object(caller: Caller, ref: ObjectRef, generation?: Generation): Promise<Manifest> {
    this.versions = [this.sources.caches.versions.of(ref.key)];
    const object = await this.authorizedObject(caller, ref, generation);
    this.incarnation = `${textAt(object, 'metadata.uid')} ${wokenAtOf(object)}`;
    return object;
  }

  private get ttlMs(): ObjectStore['ttlMs'] {
    return this.sources.ttlMs ?? this.sources.store.ttlMs;
  }

  private async authorizedObject(caller: Caller, ref: ObjectRef, generation?: Generation): Promise<Manifest> {
    const { authorizer, store, watching, caches } = this.sources;
    if (caller.type === 'token' && !ref.kind.members && !watching?.store.covers(ref)) {
      return this.read(caches.objects, `${caller.key} ${ref.key}`, {
        ttlMs: Math.min(authorizer.ttlMs, this.ttlMs.volatile),
        versions: this.versions,
        ask: () => authorizer.readAs(caller, ref),
        check: (object) => object,
      });
    }
    // The object is watched, there is no token to read with, or the caller has the right in one namespace only.
    await this.require(caller, ref, GET);
    const key = generation ? `${ref.key} ${generation.uid} ${generation.epoch}` : ref.key;
    return this.read(caches.objects, key, {
      ask() {
        if (generation) watching?.store.doubt(ref);
        return store.object(ref);
      },
      check(object) {
        if (!object) throw noSuchObject(ref);
        return object;
      },
      ...this.fromStore('volatile'),
    });
  }

  /** Throws unless the caller has the permission. */
  async require(caller: Caller, ref: ObjectRef, permission: Permission): Promise<void> {
    const { authorizer, watching, caches, userNames } = this.sources;
    const key = `${caller.key} ${ref.key} ${permission.verb} ${permission.subresource ?? ''}`;
    await this.read(caches.reviews, key, {
      ttlMs: authorizer.ttlMs,
      async ask(): Promise<true> {
        if (await authorizer.allows(caller, ref, permission)) return true;
        throw forbidden(await userNames.soon(caller, ref.workspace), ref, permission);
      },
      check: (allowed) => allowed,
      assure: (_allowed, askedAt) => watching?.rights?.assure(ref, askedAt),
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
      check: (manifest) => contractOfTemplate(template, manifest),
      ...this.fromStore('volatile'),
      versions: [],
    });
  }

  servicePort(target: Target): Promise<ServicePort> {
    const { store, caches } = this.sources;
    const { namespace, service, port, labels } = target;
    const key = JSON.stringify([this.incarnation, namespace, service, port, labels]);
    return this.readOfWorkload(caches.services, key, {
      ask: () => store.service(namespace, service),
      check: (manifest) => confineService(target, manifest),
      ...this.fromStore('stable'),
    });
  }

  candidates(target: Target, port: ServicePort): Promise<Candidate[]> {
    const { store, caches } = this.sources;
    const { namespace, service } = target;
    const key = `${this.incarnation} ${namespace}/${service}:${port.name}:${port.isUnlisted ? port.number : ''}`;
    return this.readOfWorkload(caches.slices, key, {
      ask: () => store.endpointSlices(namespace, service),
      check: (slices) => candidatesOf(target, port, slices),
      ...this.fromStore('volatile'),
    });
  }

  async podEndpoint(namespace: string, candidate: Candidate): Promise<Endpoint | undefined> {
    const { store, caches } = this.sources;
    const { reach } = store;
    const { pod } = candidate;
    if (!pod || reach.type !== 'pods') return undefined;
    return this.readOfWorkload(caches.pods, JSON.stringify([this.incarnation, namespace, candidate]), {
      ask: () => reach.pod(namespace, pod.name),
      check: (manifest) => podEndpoint(candidate, manifest),
      ...this.fromStore(candidate.state === 'ready' ? 'stable' : 'volatile'),
    });
  }

  async token(target: Target): Promise<string | undefined> {
    const { store, caches } = this.sources;
    const { namespace, secret, labels } = target;
    if (secret === undefined) return undefined;
    const key = JSON.stringify([this.incarnation, namespace, secret, labels]);
    const entry = await this.entry(caches.secrets, key, {
      ask: () => store.secret(namespace, secret),
      check: (manifest) => confineSecret(target, manifest),
      ...this.fromStore('stable'),
    });
    return this.dependencies.addCredential(entry);
  }

  async apiServerAccess(ask: () => Promise<ApiServerAccess>): Promise<ApiServerAccess> {
    const lookup = { ttlMs: this.ttlMs.volatile, ask, check: (access: ApiServerAccess) => access };
    return this.dependencies.addCredential(await this.entry(this.sources.caches.credential, '', lookup));
  }

  /** A Pod with no readiness probe is ready before its program listens. */
  async isListening(endpoint: Endpoint): Promise<boolean> {
    const answer = await this.readOfWorkload(this.sources.caches.listening, endpoint.key, {
      ttlMs: this.ttlMs.volatile,
      versions: this.versions,
      ask: () => acceptsConnections(endpoint),
      check: (accepts) => accepts || undefined,
    });
    return answer === true;
  }

  private fromStore(type: keyof ObjectStore['ttlMs']): Lifetime {
    const { watching } = this.sources;
    return {
      ttlMs: this.ttlMs[type],
      versions: this.versions,
      assure: (answer) => (answer ? watching?.store.assuranceOf(answer) : undefined),
    };
  }

  private async read<Answer, Value>(
    cache: Cache<Value>,
    key: string,
    lookup: Lookup<Answer, Value>,
  ): Promise<Value> {
    return this.dependencies.add(await this.entry(cache, key, lookup));
  }

  private async readOfWorkload<Answer, Value>(
    cache: Cache<Value>,
    key: string,
    lookup: Lookup<Answer, Value>,
  ): Promise<Value> {
    return this.dependencies.addOfWorkload(await this.entry(cache, key, lookup));
  }

  private async entry<Answer, Value>(
    cache: Cache<Value>,
    key: string,
    lookup: Lookup<Answer, Value>,
  ): Promise<Dated<Value>> {
    try {
      return await cache.read(key, () => load(lookup), this.refresh, lookup.versions);
    } catch (error) {
      this.dependencies.addFailure(this.ttlMs.volatile);
      throw error;
    }
  }
}
