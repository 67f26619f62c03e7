import type { ApiServerAccess } from '../contract/api-access.js';
import type { Caller } from '../contract/caller.js';
import { confineSecret, confineService, type ServicePort } from '../contract/confine.js';
import type { Contract } from '../contract/contract.js';
import type { Manifest } from '../contract/dot-path.js';
import { type Candidate, type Endpoint, podEndpoint, readyCandidates } from '../contract/endpoints.js';
import { forbidden, GET, type Permission } from '../contract/permission.js';
import type { Target } from '../contract/resolve.js';
import { noSuchObject, type Subject } from '../contract/subject.js';
import { contractOfTemplate } from '../contract/template.js';
import type { Reach, Source } from '../sources/source.js';
import { Cache, type CacheReads, type Dated, DOUBT_MS } from './cache.js';
import type { Reading } from './reading.js';
import type { UserNames } from './user-names.js';

const MIB = 1024 * 1024;
const ENTRY_BYTES = 400;
/** Services, Pods and Secrets change rarely, and a failed connect or a 401 shows when they have. */
const SLOW_CHANGING_MS = 60_000;
/** A source that reports its changes need not be asked again. This only frees what has gone out of use. */
const UNTIL_CHANGED_MS = 10 * 60_000;

/** One kind of question for the source, with the cache of its answers. */
interface Lookup<Value> {
  readonly cache: Cache<Value>;
  readonly lifetimeMs: number;
  readonly doubtable: boolean;
}

/** The source, read through caches. Each keeps the checked answer and not the object that it came from. */
export class Lookups {
  readonly caches: (CacheReads & Pick<Cache<unknown>, 'sweep' | 'clear'>)[] = [];
  private readonly failureMs: number;
  private readonly objects: Lookup<Manifest>;
  private readonly reviews: Lookup<true>;
  private readonly templates: Lookup<Contract>;
  private readonly services: Lookup<ServicePort>;
  private readonly slices: Lookup<Candidate[]>;
  private readonly pods: Lookup<Endpoint | undefined>;
  private readonly secrets: Lookup<string>;
  private readonly credential: Lookup<ApiServerAccess>;

  constructor(
    private readonly source: Source,
    private readonly userNames: UserNames,
    configuredMs: number,
  ) {
    const lifetime = (ms: number): number => (source.onChange ? UNTIL_CHANGED_MS : ms);
    const cacheMs = lifetime(configuredMs);
    const slowMs = lifetime(configuredMs > 0 ? SLOW_CHANGING_MS : 0);
    this.failureMs = Math.min(DOUBT_MS, configuredMs);
    this.objects = this.lookup('instance', cacheMs, false, (object) => JSON.stringify(object).length * 2);
    this.reviews = this.lookup('review', cacheMs, false);
    this.templates = this.lookup('template', cacheMs, false, () => 10_000);
    this.services = this.lookup('service', slowMs, true);
    this.slices = this.lookup(
      'endpointslices',
      cacheMs,
      true,
      (candidates) => candidates.length * ENTRY_BYTES,
    );
    this.pods = this.lookup('pod', slowMs, true);
    this.secrets = this.lookup('secret', slowMs, true, (token) => token.length);
    this.credential = this.lookup('credential', cacheMs, true);
  }

  get reach(): Reach {
    return this.source.reach;
  }

  /** The subject, if the caller may get it. */
  async object(reading: Reading, caller: Caller, subject: Subject): Promise<Manifest> {
    const { source, objects } = this;
    if (caller.type === 'token' && !subject.kind.members) {
      return this.read(reading, objects, `${caller.key} ${subject.key}`, () =>
        source.readAs(caller, subject),
      );
    }
    // There is no token to read with, or the caller has the right in one namespace only.
    await this.require(reading, caller, subject, GET);
    return this.read(reading, objects, subject.key, async () => {
      const object = await source.read(subject);
      if (!object) throw noSuchObject(subject);
      return object;
    });
  }

  /** Throws unless the caller has the permission. */
  async require(reading: Reading, caller: Caller, subject: Subject, permission: Permission): Promise<void> {
    const key = `${caller.key} ${subject.key} ${permission.verb} ${permission.subresource ?? ''}`;
    await this.read(reading, this.reviews, key, async (): Promise<true> => {
      if (await this.source.allows(caller, subject, permission)) return true;
      throw forbidden(await this.userNames.soon(caller, subject.workspace), subject, permission);
    });
  }

  contract(reading: Reading, template: string): Promise<Contract> {
    return this.read(reading, this.templates, template, async () =>
      contractOfTemplate(template, await this.source.template(template)),
    );
  }

  servicePort(reading: Reading, target: Target): Promise<ServicePort> {
    const { namespace, service, port, labels } = target;
    return this.read(reading, this.services, JSON.stringify([namespace, service, port, labels]), async () =>
      confineService(target, await this.source.service(namespace, service)),
    );
  }

  candidates(reading: Reading, target: Target, port: ServicePort): Promise<Candidate[]> {
    const { namespace, service } = target;
    return this.read(reading, this.slices, `${namespace}/${service}:${port.name}`, async () =>
      readyCandidates(target, port, await this.source.endpointSlices(namespace, service)),
    );
  }

  async podEndpoint(
    reading: Reading,
    namespace: string,
    candidate: Candidate,
  ): Promise<Endpoint | undefined> {
    const { reach } = this;
    const { pod } = candidate;
    if (!pod || reach.type !== 'pods') return undefined;
    return this.read(reading, this.pods, JSON.stringify([namespace, candidate]), async () =>
      podEndpoint(candidate, await reach.pod(namespace, pod.name)),
    );
  }

  async token(reading: Reading, target: Target): Promise<string | undefined> {
    const { namespace, secret, labels } = target;
    if (secret === undefined) return undefined;
    return this.read(reading, this.secrets, JSON.stringify([namespace, secret, labels]), async () =>
      confineSecret(target, await this.source.secret(namespace, secret)),
    );
  }

  apiServerAccess(reading: Reading, access: () => Promise<ApiServerAccess>): Promise<ApiServerAccess> {
    return this.read(reading, this.credential, '', access);
  }

  sweep(): void {
    for (const cache of this.caches) cache.sweep();
  }

  clear(): void {
    for (const cache of this.caches) cache.clear();
  }

  private lookup<Value>(
    name: string,
    lifetimeMs: number,
    doubtable: boolean,
    bytesOf: (value: Value) => number = () => 0,
  ): Lookup<Value> {
    const cache = new Cache<Value>(name, {
      maxBytes: 32 * MIB,
      bytesOf: (value) => ENTRY_BYTES + bytesOf(value),
      failureMs: this.failureMs,
    });
    this.caches.push(cache);
    return { cache, lifetimeMs, doubtable };
  }

  private async read<Value>(
    reading: Reading,
    lookup: Lookup<Value>,
    key: string,
    ask: () => Promise<Value>,
  ): Promise<Value> {
    const load = async (): Promise<Dated<Value>> => {
      const loadedAt = performance.now();
      const value = await ask();
      // Undefined is a Pod that failed its check, which is a failure like any other.
      const lifetimeMs = value === undefined ? Math.min(DOUBT_MS, lookup.lifetimeMs) : lookup.lifetimeMs;
      // The jitter keeps entries that were loaded together from being refreshed together.
      const refreshAt = loadedAt + lifetimeMs * (0.75 + Math.random() * 0.1);
      return { value, loadedAt, refreshAt, expiresAt: loadedAt + lifetimeMs };
    };
    return reading.use(await lookup.cache.read(key, load, reading.refresh), lookup.doubtable);
  }
}
