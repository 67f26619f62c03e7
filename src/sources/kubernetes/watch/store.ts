import type { Config } from '../../../config/config.js';
import { field, type Manifest, walk } from '../../../contract/dot-path.js';
import type { Kind, ObjectRef } from '../../../contract/object-ref.js';
import { trimEndpointSlice, trimObject, trimPod, trimService, trimTemplate } from '../../../contract/trim.js';
import type { ApiServer } from '../../../kube/api-server.js';
import type { ObjectListener, Selectable, Selection, Selector } from '../../object-store.js';
import type { Validity, WatchedStore } from '../../watching.js';
import { KubernetesStore } from '../store.js';
import { Mirror, type MirrorOptions } from './mirror.js';
import { Selections } from './selections.js';
import type { Watches } from './watches.js';

const SERVICE_NAME = 'kubernetes.io/service-name';

/** Watches all but Secrets, and reads whatever no live watch holds. */
export class KubernetesWatchedStore extends KubernetesStore implements WatchedStore {
  private readonly kinds = new Map<Kind, Mirror>();
  private readonly templates: Mirror | undefined;
  private readonly services: Mirror;
  private readonly slices: Mirror | undefined;
  private readonly pods: Mirror | undefined;
  private readonly selections = new Map<Selectable<unknown>, Selections<unknown>>();
  private objectListener: ObjectListener | undefined;
  private readonly validities = new WeakMap<object, Validity>();

  constructor(
    control: ApiServer,
    runtime: ApiServer,
    config: Config,
    private readonly watches: Watches,
  ) {
    super(control, runtime, config, config.cacheSeconds * 1000);
    const { catalog, kubernetes } = config;
    const { volatile, stable } = this.ttlMs;
    const mirror = (options: MirrorOptions): Mirror => new Mirror(watches, options, this.validities);
    const ofKind = (kind: Kind, trim: MirrorOptions['trim']): Mirror => {
      const { namespaced, selector } = kind;
      // Most gateways with `pods` have several such kinds, and each watch is renewed every few seconds.
      const isOnDemand = kind.contract?.pods !== undefined;
      const onObject = (object: Manifest): void =>
        this.kinds.has(kind) ? this.objectListener?.(kind, object) : undefined;
      return mirror({ resource: kind, namespaced, selector, boundMs: volatile, isOnDemand, trim, onObject });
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
    // Through `services/proxy`, Kubernetes picks the Pod.
    if (kubernetes?.transport === 'apiserver') return;
    this.slices = mirror({
      ...ofRuntime('endpointslices', 'discovery.k8s.io'),
      boundMs: volatile,
      labelSelector: SERVICE_NAME,
      trim: trimEndpointSlice,
      nameOf: (slice) => String(field(walk(slice, 'metadata.labels'), SERVICE_NAME)),
    });
    // A read of a Pod that is not ready lasts only this long, since its address may soon be another's.
    this.pods = mirror({ ...ofRuntime('pods'), boundMs: volatile, trim: trimPod });
  }

  onObject(listener: ObjectListener): void {
    this.objectListener = listener;
  }

  covers({ kind, namespace }: ObjectRef): boolean {
    return this.kinds.get(kind)?.covers(namespace) === true;
  }

  /** Whether a watch has the object, in the ref's own namespace. */
  holds({ kind, namespace, name }: ObjectRef): boolean {
    return kind.namespaced && this.kinds.get(kind)?.holds(namespace, name) === true;
  }

  /** For an object that was read with a caller's token. */
  noteRead({ kind, namespace }: ObjectRef, object: Manifest): void {
    this.kinds.get(kind)?.noteRead(namespace, [object]);
  }

  validityOf(answer: object): Validity | undefined {
    return this.validities.get(answer);
  }

  markStale({ kind, namespace, name }: ObjectRef): void {
    this.kinds.get(kind)?.markStale(namespace, name);
  }

  override object(ref: ObjectRef): Promise<Manifest | undefined> {
    const read = (): Promise<Manifest | undefined> => super.object(ref);
    return this.kinds.get(ref.kind)?.one(ref.namespace, ref.name, read) ?? read();
  }

  override template(name: string): Promise<Manifest | undefined> {
    const read = (): Promise<Manifest | undefined> => super.template(name);
    return this.templates?.one(undefined, name, read) ?? read();
  }

  override service(namespace: string, name: string): Promise<Manifest | undefined> {
    return this.services.one(namespace, name, () => super.service(namespace, name));
  }

  override endpointSlices(namespace: string, service: string): Promise<readonly Manifest[]> {
    const read = (): Promise<readonly Manifest[]> => super.endpointSlices(namespace, service);
    return this.slices?.all(namespace, service, read) ?? read();
  }

  override select<Item>(
    from: Selectable<Item>,
    namespace: string | undefined,
    selector: Selector,
  ): Promise<Selection<Item>> {
    const read = (): Promise<Selection<Item>> => super.select(from, namespace, selector);
    if (selector.fields !== undefined) return read();
    const selections =
      this.selections.get(from) ?? new Selections(this.watches, from, this.ttlMs.volatile, this.validities);
    this.selections.set(from, selections);
    return (selections as Selections<Item>).select(namespace, selector.labels ?? {}, read);
  }

  override readonly pod = (namespace: string, name: string): Promise<Manifest | undefined> => {
    const read = (): Promise<Manifest | undefined> => this.runtimeObject('pods', namespace, name);
    return this.pods?.one(namespace, name, read) ?? read();
  };
}
