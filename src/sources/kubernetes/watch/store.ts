import type { Config } from '../../../config/config.js';
import { field, type Manifest, walk } from '../../../contract/dot-path.js';
import type { Kind, ObjectRef } from '../../../contract/object-ref.js';
import { trimEndpointSlice, trimObject, trimPod, trimService, trimTemplate } from '../../../contract/trim.js';
import type { ObjectStore } from '../../object-store.js';
import type { Validity, WatchedStore } from '../../watching.js';
import { Mirror, type MirrorOptions } from './mirror.js';
import type { Watches } from './watches.js';

const SERVICE_NAME = 'kubernetes.io/service-name';

/** Watches all but Secrets, and leaves to `reads` whatever no live watch holds. */
export class KubernetesWatchedStore implements WatchedStore {
  readonly ttlMs: ObjectStore['ttlMs'];
  readonly pod: ObjectStore['pod'];
  readonly runtimeAccess: ObjectStore['runtimeAccess'];
  private readonly kinds = new Map<Kind, Mirror>();
  private readonly templates: Mirror | undefined;
  private readonly services: Mirror;
  private readonly slices: Mirror | undefined;
  private readonly validities = new WeakMap<object, Validity>();

  constructor(
    private readonly reads: ObjectStore,
    watches: Watches,
    { catalog, kubernetes }: Config,
  ) {
    this.ttlMs = reads.ttlMs;
    this.runtimeAccess = reads.runtimeAccess;
    const { volatile, stable } = reads.ttlMs;
    const mirror = (options: MirrorOptions): Mirror => new Mirror(watches, options, this.validities);
    const ofKind = (kind: Kind, trim: MirrorOptions['trim']): Mirror => {
      const { namespaced, selector } = kind;
      return mirror({ resource: kind, namespaced, selector, boundMs: volatile, trim });
    };
    const ofRuntime = (resource: string, group = ''): Pick<MirrorOptions, 'resource' | 'namespaced'> => ({
      resource: { group, version: 'v1', resource, isOfRuntime: true },
      namespaced: true,
    });

    // On kcp, the gateway can list no tenant's objects.
    if (!kubernetes?.kcp) {
      for (const kind of catalog.kinds.values()) this.kinds.set(kind, ofKind(kind, trimObject));
      this.templates = catalog.templates && ofKind(catalog.templates.kind, trimTemplate);
    }
    this.services = mirror({ ...ofRuntime('services'), boundMs: stable, trim: trimService });
    const { pod } = reads;
    this.pod = pod;
    // Through `services/proxy`, Kubernetes picks the Pod.
    if (!pod || kubernetes?.transport === 'apiserver') return;
    this.slices = mirror({
      ...ofRuntime('endpointslices', 'discovery.k8s.io'),
      boundMs: volatile,
      labelSelector: SERVICE_NAME,
      trim: trimEndpointSlice,
      nameOf: (slice) => String(field(walk(slice, 'metadata.labels'), SERVICE_NAME)),
    });
    // A read of a Pod that is not ready lasts only this long, since its address may soon be another's.
    const pods = mirror({ ...ofRuntime('pods'), boundMs: volatile, trim: trimPod });
    this.pod = (namespace, name) => pods.one(namespace, name, () => pod(namespace, name));
  }

  covers({ kind, namespace }: ObjectRef): boolean {
    return this.kinds.get(kind)?.covers(namespace) === true;
  }

  validityOf(answer: object): Validity | undefined {
    return this.validities.get(answer);
  }

  markStale({ kind, namespace, name }: ObjectRef): void {
    this.kinds.get(kind)?.markStale(namespace, name);
  }

  object(ref: ObjectRef): Promise<Manifest | undefined> {
    const read = (): Promise<Manifest | undefined> => this.reads.object(ref);
    return this.kinds.get(ref.kind)?.one(ref.namespace, ref.name, read) ?? read();
  }

  template(name: string): Promise<Manifest | undefined> {
    const read = (): Promise<Manifest | undefined> => this.reads.template(name);
    return this.templates?.one(undefined, name, read) ?? read();
  }

  service(namespace: string, name: string): Promise<Manifest | undefined> {
    return this.services.one(namespace, name, () => this.reads.service(namespace, name));
  }

  endpointSlices(namespace: string, service: string): Promise<readonly Manifest[]> {
    const read = (): Promise<readonly Manifest[]> => this.reads.endpointSlices(namespace, service);
    return this.slices?.all(namespace, service, read) ?? read();
  }

  secret(namespace: string, name: string): Promise<Manifest | undefined> {
    return this.reads.secret(namespace, name);
  }
}
