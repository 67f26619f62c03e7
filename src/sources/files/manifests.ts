import { isDeepStrictEqual } from 'node:util';
import { field, isRecord, type Manifest, textAt, walk } from '../../contract/dot-path.js';
import { isLabel, isObjectName } from '../../contract/names.js';
import type { Catalog, Kind, ObjectRef } from '../../contract/object-ref.js';
import { documentsIn } from '../../support/documents.js';

const NAME_RULE = 'is not a valid Kubernetes name; use lowercase letters, digits and "-"';
const SLICES = 'endpointslices.discovery.k8s.io';
const BUILT_IN: readonly Pick<Kind, 'group' | 'resource' | 'namespaced' | 'kind'>[] = [
  { group: '', resource: 'services', namespaced: true },
  { group: '', resource: 'secrets', namespaced: true },
  { group: 'discovery.k8s.io', resource: 'endpointslices', namespaced: true },
];

/** Manifests from files, looked up as they would be in a cluster. Kinds that Sluice does not read are skipped. */
export class Manifests {
  private readonly objects = new Map<string, Map<string, { manifest: Manifest; origin: string }>>();
  private readonly slicesByService = new Map<string, Manifest[]>();

  constructor(private readonly catalog: Catalog) {}

  addFile(file: string, text: string): void {
    for (const [index, document] of [...this.parse(file, text)].entries())
      this.addDocument(file, index, document);
  }

  /** A file's documents, one at a time. Nothing is added. */
  parse(file: string, text: string): Iterable<unknown> {
    return documentsIn(text, file, (apiVersion, kind) => !this.kindOf(apiVersion, kind));
  }

  addDocument(file: string, index: number, document: unknown): void {
    this.add(document, `${file}: document ${index + 1}`);
  }

  has(type: 'services' | 'secrets'): boolean {
    return this.objects.has(type);
  }

  template(name: string): Manifest | undefined {
    const { templates } = this.catalog;
    return templates && this.find(typeOf(templates.kind), undefined, name);
  }

  object({ kind, namespace, name }: ObjectRef): Manifest | undefined {
    return this.find(typeOf(kind), kind.namespaced ? namespace : undefined, name);
  }

  objectsOf(kind: Kind): { namespace: string | undefined; name: string; object: Manifest }[] {
    return [...(this.objects.get(typeOf(kind)) ?? [])].map(([key, { manifest }]) => {
      const [namespace, name = ''] = key.split('/');
      return { namespace: namespace || undefined, name, object: manifest };
    });
  }

  endpointSlices(namespace: string, service: string): readonly Manifest[] {
    return this.slicesByService.get(`${namespace}/${service}`) ?? [];
  }

  find(type: string, namespace: string | undefined, name: string): Manifest | undefined {
    return this.objects.get(type)?.get(`${namespace ?? ''}/${name}`)?.manifest;
  }

  private add(document: unknown, origin: string): void {
    const items = Array.isArray(document) ? document : itemsOfList(document);
    if (items) {
      for (const [index, item] of items.entries()) this.add(item, `${origin}, items[${index}]`);
      return;
    }
    if (!isRecord(document)) throw new Error(`${origin}: is not a Kubernetes object`);
    const apiVersion = required(document, 'apiVersion', origin);
    const kind = this.kindOf(apiVersion, required(document, 'kind', origin));
    if (kind && kind.group !== groupOf(apiVersion))
      throw new Error(`${origin}: apiVersion: write the group in lowercase`);
    // No ref can lead to an object that has yet to be given its name, as in the output of `crossplane render`.
    if (!kind || (walk(document, 'metadata.generateName') && !walk(document, 'metadata.name'))) return;

    const name = required(document, 'metadata.name', origin);
    const namespace = kind.namespaced ? namespaceOf(document, origin) : '';
    if (!isObjectName(name)) throw new Error(`${origin}: metadata.name: ${NAME_RULE}`);
    if (kind.namespaced && !isLabel(namespace))
      throw new Error(`${origin}: metadata.namespace: ${NAME_RULE}`);
    const type = typeOf(kind);
    const ofType = this.objects.get(type) ?? new Map();
    const earlier = ofType.get(`${namespace}/${name}`);
    if (earlier && isDeepStrictEqual(earlier.manifest, document)) return;
    if (earlier)
      throw new Error(`${origin}: ${document.kind} "${name}" is already defined in ${earlier.origin}`);
    this.objects.set(type, ofType.set(`${namespace}/${name}`, { manifest: document, origin }));

    if (type !== SLICES) return;
    const key = `${namespace}/${field(walk(document, 'metadata.labels'), 'kubernetes.io/service-name')}`;
    const slices = this.slicesByService.get(key);
    if (slices) slices.push(document);
    else this.slicesByService.set(key, [document]);
  }

  private kindOf(apiVersion: string, kindName: string): (typeof BUILT_IN)[number] | undefined {
    const group = groupOf(apiVersion).toLowerCase();
    // Without discovery, a kind's resource can only be told from its name.
    const singular = kindName.toLowerCase();
    const plurals = [`${singular}s`, `${singular}es`, singular.replace(/y$/, 'ies'), singular];
    const { templates, kinds } = this.catalog;
    return [...BUILT_IN, ...(templates ? [templates.kind] : []), ...kinds.values()].find(
      (kind) => kind.group === group && (kind.kind === kindName || plurals.includes(kind.resource)),
    );
  }
}

function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
}

/** `resource.group`, as kubectl spells it. */
function typeOf({ resource, group }: Pick<Kind, 'group' | 'resource'>): string {
  return group ? `${resource}.${group}` : resource;
}

/** The items of a `List`, or of a `ServiceList` and the like, whose items an API server leaves without a kind. */
function itemsOfList(document: unknown): readonly unknown[] | undefined {
  const kind = textAt(document, 'kind')?.match(/^(.*)List$/i)?.[1];
  const items = field(document, 'items') ?? (kind === '' ? [] : undefined);
  if (kind === undefined || !Array.isArray(items)) return undefined;
  const apiVersion = field(document, 'apiVersion');
  return items.map((item) => (kind && isRecord(item) ? { apiVersion, kind, ...item } : item));
}

function namespaceOf(document: Manifest, origin: string): string {
  return walk(document, 'metadata.namespace') ? required(document, 'metadata.namespace', origin) : 'default';
}

function required(document: Manifest, path: string, origin: string): string {
  const value = walk(document, path);
  if (typeof value === 'string' && value !== '') return value;
  throw new Error(`${origin}: ${path}: ${value ? 'must be a string; put it in quotes' : 'is required'}`);
}
