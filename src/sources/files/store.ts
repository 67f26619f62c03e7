import type { Manifest } from '../../contract/dot-path.js';
import type { Catalog, ObjectRef } from '../../contract/object-ref.js';
import { readText } from '../../support/documents.js';
import { inTurns } from '../../support/time-slice.js';
import type { ObjectListener, ObjectStore } from '../object-store.js';
import { at, History } from './collection.js';
import { manifestFiles, UNTIL_CHANGED_MS } from './directory.js';
import { FileCache, isTransient } from './file-cache.js';
import { Manifests } from './manifests.js';

/** The manifests in a directory. */
export class FilesStore implements ObjectStore {
  readonly ttlMs = { volatile: UNTIL_CHANGED_MS, stable: UNTIL_CHANGED_MS };
  readonly history: History;
  private readonly documents = new FileCache((file) => this.read(file));
  private objectListener: ObjectListener | undefined;
  private listener: (() => void) | undefined;

  constructor(
    private readonly directory: string,
    private readonly catalog: Catalog,
  ) {
    this.history = new History(new Manifests(catalog));
  }

  private get manifests(): Manifests {
    return this.history.newest.manifests;
  }

  async object(ref: ObjectRef): Promise<Manifest | undefined> {
    const object = this.manifests.object(ref);
    return object && at(this.history.newest, object);
  }

  async template(name: string): Promise<Manifest | undefined> {
    return this.manifests.template(name);
  }

  async service(namespace: string, name: string): Promise<Manifest | undefined> {
    return this.manifests.find('services', namespace, name);
  }

  async endpointSlices(namespace: string, service: string): Promise<readonly Manifest[]> {
    return this.manifests.endpointSlices(namespace, service);
  }

  async secret(namespace: string, name: string): Promise<Manifest | undefined> {
    return this.manifests.find('secrets', namespace, name);
  }

  onChange(listener: () => void): void {
    this.listener = listener;
  }

  onObject(listener: ObjectListener): void {
    this.objectListener = listener;
    this.tellOfObjects();
  }

  /** If it throws, the last good state stays. */
  async reload(): Promise<void> {
    const files = await manifestFiles(this.directory).catch((error: Error) => {
      throw isTransient(error)
        ? error
        : new Error(`files.directory: ${error.message}; point it at the manifests`);
    });
    if (!(await this.documents.refresh(files))) return;
    const manifests = new Manifests(this.catalog);
    for await (const file of inTurns(files)) {
      for await (const [index, document] of inTurns(this.documents.get(file).entries()))
        manifests.addDocument(file, index, document);
    }
    this.history.add(manifests);
    this.listener?.();
    this.tellOfObjects();
  }

  private tellOfObjects(): void {
    for (const kind of this.catalog.kinds.values())
      for (const { object } of this.manifests.objectsOf(kind)) this.objectListener?.(kind, object);
  }

  private async read(file: string): Promise<unknown[]> {
    const documents: unknown[] = [];
    for await (const document of inTurns(this.manifests.parse(file, await readText(file))))
      documents.push(document);
    return documents;
  }
}
