import { scopesOf } from '../../config/config.js';
import { principalsOf } from '../../contract/caller.js';
import { pagesOf } from '../../contract/collection.js';
import { isRecord, type Manifest, textAt, walk } from '../../contract/dot-path.js';
import { interactiveVerbs } from '../../contract/exec.js';
import { type Kind, type ObjectRef, objectRefOf } from '../../contract/object-ref.js';
import { detailOf } from '../../contract/refusal.js';
import type { Core } from '../../core/core.js';
import { clock } from '../../support/clock.js';
import { Semaphore } from '../../support/semaphore.js';
import { type BlockList, isEmpty } from './block-list.js';
import { isBlocked } from './blocked-objects.js';

const PAGE_SIZE = 100;
const OBJECTS_AT_ONCE = 16;
const MAX_TRIES = 3;
const RETRY_MS = 10_000;

type IsBlocked = (principal: string) => boolean;

/** Ends blocked work that no replica follows, because the one that started it is gone. Only its workload knows of it. */
export class UnattendedWork {
  private readonly turns = new Semaphore(OBJECTS_AT_ONCE);
  /** Of blocked objects that are being searched. */
  private readonly searching = new Set<string>();
  private list: BlockList | undefined;
  /** Whether the search for that list's names has come to its end. */
  private isSearched = false;

  constructor(private readonly core: Core) {
    const { watching, store } = core.source;
    (watching?.store ?? store).onObject?.((kind, object) => {
      if (isBlocked(object)) for (const ref of this.refsOf(kind, object)) void this.endAllIn(ref);
    });
  }

  /** Searches every workload once for each list, unless that adds no name to the last. */
  sweep(list: BlockList): void {
    const before = this.list;
    this.list = list;
    if (list === before || isEmpty(list)) return;
    const blocked = new Set(principalsOf(list.users, list.groups));
    const known = new Set(before && this.isSearched ? principalsOf(before.users, before.groups) : []);
    if ([...blocked].every((name) => known.has(name))) return;
    this.isSearched = false;
    void this.searchAll(list, (name) => blocked.has(name));
  }

  close(): void {
    this.list = undefined;
  }

  private async searchAll(list: BlockList, isBlocked: IsBlocked): Promise<void> {
    const { config, source } = this.core;
    const isCurrent = (): boolean => this.list === list;
    const search = async (kind: Kind, namespace: string | undefined): Promise<void> => {
      const collection = source.collection(objectRefOf(kind, config.workspace, namespace, ''), undefined);
      const refs: ObjectRef[] = [];
      for await (const { items } of pagesOf(collection, { limit: PAGE_SIZE }))
        refs.push(...items.flatMap((object) => this.refsOf(kind, object)));
      await Promise.all(refs.map((ref) => this.persist(ref, () => this.end(ref, isBlocked, isCurrent))));
    };
    // On kcp, the gateway can list no tenant's objects.
    for (const kind of config.kubernetes?.kcp ? [] : config.catalog.kinds.values()) {
      if (kind.contract && interactiveVerbs(kind.contract).length === 0) continue;
      for (const namespace of scopesOf(kind, config))
        if (isCurrent()) await this.persist({ kind, namespace }, () => search(kind, namespace));
    }
    if (isCurrent()) this.isSearched = true;
  }

  private async endAllIn(ref: ObjectRef): Promise<void> {
    if (this.searching.has(ref.key)) return;
    this.searching.add(ref.key);
    await this.persist(ref, () => this.end(ref, () => true));
    this.searching.delete(ref.key);
  }

  private end(ref: ObjectRef, isBlocked: IsBlocked, isWanted = () => true): Promise<void> {
    return this.turns.run(async () => {
      if (!isWanted()) return;
      for (const { failure } of await this.core.findWork(ref, isBlocked)) if (failure) throw failure;
    });
  }

  private async persist(
    { kind, namespace, name }: Pick<ObjectRef, 'kind' | 'namespace'> & { name?: string },
    task: () => Promise<void>,
  ): Promise<void> {
    for (let tries = 1; ; tries++) {
      try {
        return await task();
      } catch (error) {
        if (tries === MAX_TRIES)
          return this.core.log.warn(
            { resource: kind.resource, namespace, instance: name, error: detailOf(error) },
            'a block may have missed a detached command',
          );
        await clock.sleep(RETRY_MS, { ref: false });
      }
    }
  }

  private refsOf(kind: Kind, object: Manifest): ObjectRef[] {
    const members = kind.members && walk(object, kind.members.path);
    const namespaces = isRecord(members) ? Object.keys(members) : [textAt(object, 'metadata.namespace')];
    const name = textAt(object, 'metadata.name') ?? '';
    return namespaces.map((namespace) => objectRefOf(kind, this.core.config.workspace, namespace, name));
  }
}
