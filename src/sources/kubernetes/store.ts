import type { Config } from '../../config/config.js';
import type { ApiServerAccess } from '../../contract/api-access.js';
import { pagesOf } from '../../contract/collection.js';
import { isRecord, listAt, type Manifest } from '../../contract/dot-path.js';
import { labelSelectorOf } from '../../contract/labels.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';
import type { ApiCall } from '../../kube/api-call.js';
import type { ApiServer } from '../../kube/api-server.js';
import { ApiCollection } from '../../kube/collection.js';
import type { Resource } from '../../kube/informers.js';
import {
  bytesOfItem,
  type ObjectStore,
  type Selectable,
  type Selection,
  type Selector,
} from '../object-store.js';

const STABLE_TTL_MS = 60_000;
const PAGE_SIZE = 500;
/** Some 3,000 Pods. It fits in a cache of lookups. */
const MAX_SELECTION_BYTES = 12 * 1024 * 1024;

/** Reads objects one by one. Every name has passed a check in contract/names.ts, so none needs escaping. */
export class KubernetesStore implements ObjectStore {
  readonly ttlMs: ObjectStore['ttlMs'];
  readonly pod = (namespace: string, name: string): Promise<Manifest | undefined> =>
    this.runtimeObject('pods', namespace, name);
  readonly runtimeAccess = (): Promise<ApiServerAccess> => this.runtime.access();

  constructor(
    private readonly control: ApiServer,
    private readonly runtime: ApiServer,
    private readonly config: Config,
    cacheMs: number,
  ) {
    this.ttlMs = { volatile: cacheMs, stable: cacheMs > 0 ? STABLE_TTL_MS : 0 };
  }

  object(ref: ObjectRef): Promise<Manifest | undefined> {
    return this.control.asGateway(getObject(ref, this.config.kubernetes?.kcp === true));
  }

  async template(name: string): Promise<Manifest | undefined> {
    const { templates } = this.config.catalog;
    return (
      templates && this.control.asGateway({ step: 'contract', path: `${pathOf(templates.kind)}/${name}` })
    );
  }

  service(namespace: string, name: string): Promise<Manifest | undefined> {
    return this.runtimeObject('services', namespace, name);
  }

  async endpointSlices(namespace: string, service: string): Promise<readonly Manifest[]> {
    const selector = encodeURIComponent(`kubernetes.io/service-name=${service}`);
    const path = `/apis/discovery.k8s.io/v1/namespaces/${namespace}/endpointslices?labelSelector=${selector}`;
    return listAt(await this.runtime.asGateway({ step: 'confine', path }), 'items').filter(isRecord);
  }

  secret(namespace: string, name: string): Promise<Manifest | undefined> {
    return this.runtimeObject('secrets', namespace, name);
  }

  async select<Item>(
    from: Selectable<Item>,
    namespace: string | undefined,
    { labels, fields }: Selector,
  ): Promise<Selection<Item>> {
    const { resource } = from;
    const call = { step: 'confine', path: pathOf(resource, namespace) } as const;
    const collection = new ApiCollection(resource.isOfRuntime ? this.runtime : this.control, call);
    const labelSelector = labelSelectorOf({ ...labels, ...from.labels });
    const selection = { items: [] as Item[], bytes: 0 };
    for await (const page of pagesOf(collection, {
      labelSelector,
      fieldSelector: fields,
      limit: PAGE_SIZE,
    })) {
      for (const item of page.items.map((object) => from.convert(object))) {
        selection.items.push(item);
        selection.bytes += bytesOfItem(item);
      }
      if (selection.bytes > MAX_SELECTION_BYTES)
        throw new Refusal(
          503,
          'limit',
          `there are more ${resource.resource} here than the gateway reads at once`,
        );
    }
    return selection;
  }

  protected runtimeObject(resource: string, namespace: string, name: string): Promise<Manifest | undefined> {
    return this.runtime.asGateway({
      step: 'confine',
      path: `/api/v1/namespaces/${namespace}/${resource}/${name}`,
    });
  }
}

export function getObject(ref: ObjectRef, kcp: boolean): ApiCall {
  const call = getCollection(ref, kcp);
  return { ...call, path: `${call.path}/${ref.name}` };
}

export function getCollection({ kind, namespace, workspace }: ObjectRef, kcp: boolean): ApiCall {
  const path = pathOf(kind, kind.namespaced ? namespace : undefined);
  return { step: 'authorize', path, workspace: kcp ? workspace : undefined };
}

export function pathOf({ group, version, resource }: Resource, namespace?: string): string {
  return `${group ? `/apis/${group}` : '/api'}/${version}${namespace ? `/namespaces/${namespace}` : ''}/${resource}`;
}
