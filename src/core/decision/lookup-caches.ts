import type { ApiServerAccess } from '../../contract/api-access.js';
import type { Contract } from '../../contract/contract.js';
import type { Manifest } from '../../contract/dot-path.js';
import type { Selection } from '../../sources/object-store.js';
import { InvalidationTokens } from '../../support/invalidation.js';
import type { ServicePort } from '../confinement/confine.js';
import type { Candidate, Endpoint } from '../confinement/endpoints.js';
import { Cache, type CacheReads, SHORT_TTL_MS } from './cache.js';

const MAX_BYTES = 15 * 1024 * 1024;
const ENTRY_BYTES = 400;

/** One cache for each kind of lookup. Each keeps the checked answer, and not the object that it came from. */
export class LookupCaches {
  readonly all: (CacheReads & Pick<Cache<unknown>, 'sweep' | 'clear'>)[] = [];
  readonly objects: Cache<Manifest>;
  readonly reviews: Cache<boolean>;
  readonly accounts: Cache<Manifest | undefined | 'unknown'>;
  readonly templates: Cache<Contract>;
  readonly services: Cache<ServicePort>;
  readonly slices: Cache<Candidate[]>;
  readonly pods: Cache<Endpoint | undefined>;
  readonly selections: Cache<Selection<unknown>>;
  readonly secrets: Cache<string>;
  readonly credential: Cache<ApiServerAccess>;
  readonly listening: Cache<true | undefined>;
  /** Of each object, by its key. All that is cached for an object holds its version. */
  readonly tokens = new InvalidationTokens();

  constructor(private readonly cacheMs: number) {
    this.objects = this.create('instance', (object) => JSON.stringify(object).length * 2);
    this.reviews = this.create('review');
    this.accounts = this.create('serviceaccount');
    this.templates = this.create('template', () => 10_000);
    this.services = this.create('service');
    this.slices = this.create('endpointslices', (candidates) => candidates.length * ENTRY_BYTES);
    this.pods = this.create('pod');
    this.selections = this.create('selection', ({ bytes }) => bytes);
    this.secrets = this.create('secret', (token) => token.length);
    this.credential = this.create('credential');
    this.listening = this.create('listening');
  }

  /** `objects` is in both: reading one with the caller's token also authorizes the caller. */
  clearAuthorizations(): void {
    for (const cache of [this.objects, this.reviews]) cache.clear();
  }

  clearObjects(): void {
    for (const cache of this.all) if (cache !== this.reviews) cache.clear();
  }

  private create<Value>(name: string, bytesOf: (value: Value) => number = () => 0): Cache<Value> {
    const cache = new Cache<Value>(name, {
      maxBytes: MAX_BYTES,
      bytesOf: (value) => ENTRY_BYTES + bytesOf(value),
      failureMs: Math.min(SHORT_TTL_MS, this.cacheMs),
    });
    this.all.push(cache);
    return cache;
  }
}
