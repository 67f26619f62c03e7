import type { Config } from '../../config/config.js';
import { scopesOf } from '../../config/config.js';
import { pagesOf } from '../../contract/collection.js';
import { type Manifest, textAt } from '../../contract/dot-path.js';
import { missingLabel } from '../../contract/labels.js';
import { type Kind, type ObjectRef, objectRefOf } from '../../contract/object-ref.js';
import { MissingResource, MissingRight, messageOf, Refusal } from '../../contract/refusal.js';
import type { ObjectWriter } from '../../sources/kubernetes/writer.js';
import type { Source } from '../../sources/source.js';
import { clock } from '../../support/clock.js';
import { Semaphore } from '../../support/semaphore.js';
import { refOf } from './candidates.js';
import { markerPatch } from './patches.js';
import {
  IDLE_ANNOTATION,
  type IdlePolicy,
  idleOf,
  idleOfAnnotation,
  suspends,
  writeIntervalMs,
} from './policy.js';
import { disown, restore } from './restore.js';
import { annotationText, credibleMarker, idleStatusOf } from './state.js';
import { isUnbound } from './unbound.js';

const PAGE_SIZE = 100;
const MAX_AT_ONCE = 16;

interface WakeReport {
  onWoken(ref: ObjectRef): void;
  /** A ref with no name stands for a collection that could not be listed. */
  onFailure(ref: ObjectRef, error: unknown): void;
}

/** Wakes every object that these settings have suspended. A failure stops nothing else. */
export class WakeAll {
  constructor(
    private readonly config: Config,
    private readonly source: Source,
    private readonly writer: ObjectWriter,
    private readonly report: WakeReport,
  ) {}

  async run(): Promise<void> {
    const { kinds, templates } = this.config.catalog;
    for (const kind of kinds.values()) {
      const policy = idleOf(kind.contract).idle;
      if (suspends(policy)) await this.wakeKind(kind, () => policy);
    }
    if (!templates) return;
    const policies = new Map<string | undefined, IdlePolicy>();
    await this.forEach(templates.kind, undefined, async ({ name }, template) => {
      const { idle } = idleOfAnnotation(annotationText(template, IDLE_ANNOTATION) ?? '');
      if (suspends(idle)) policies.set(name, idle);
    });
    for (const kind of kinds.values())
      if (!kind.contract && policies.size > 0)
        await this.wakeKind(kind, (object) => policies.get(textAt(object, 'spec.template')));
  }

  private async wakeKind(kind: Kind, policyOf: (object: Manifest) => IdlePolicy | undefined): Promise<void> {
    for (const namespace of scopesOf(kind, this.config))
      await this.forEach(kind, namespace, async (ref, object) => {
        const policy = policyOf(object);
        if (policy) await this.wake(ref, await this.postpone(ref, object, policy), policy);
      });
  }

  /** A gateway may still be running. A marker keeps it from suspending what this has found awake. */
  private async postpone(ref: ObjectRef, object: Manifest, policy: IdlePolicy): Promise<Manifest> {
    const now = new Date(clock.wallTime());
    const idle = idleStatusOf(object, policy);
    const isFresh = +now - (credibleMarker(idle, +now) ?? 0) < writeIntervalMs(policy.afterMs);
    if (isFresh || idle.exemption || missingLabel(object, ref.kind.selector)) return object;
    const marker = markerPatch(textAt(object, 'metadata.uid'), now);
    // A gateway that cannot write the object cannot suspend it either.
    const result = await this.writer.patch(ref, marker).catch(() => undefined);
    return result?.type === 'patched' ? result.object : object;
  }

  private async wake(ref: ObjectRef, object: Manifest, policy: IdlePolicy): Promise<void> {
    const isSuspended = idleStatusOf(object, policy).suspension === 'suspended';
    const woken = isSuspended ? await restore(this.writer, ref, policy) : undefined;
    if (woken) this.report.onWoken(ref);
    await disown(this.writer, ref, policy, woken ?? object);
  }

  /** Anyone can annotate an object in a namespace of their own, so this is a 409, which fails no upgrade. */
  private noteFailure(ref: ObjectRef, error: unknown): void {
    const unbound = isUnbound(ref, error, this.config) && new Refusal(409, 'resolve', messageOf(error));
    this.report.onFailure(ref, unbound || error);
  }

  private async forEach(
    kind: Kind,
    namespace: string | undefined,
    work: (ref: ObjectRef, object: Manifest) => Promise<void>,
  ): Promise<void> {
    const all = objectRefOf(kind, this.config.workspace, namespace, '');
    const turns = new Semaphore(MAX_AT_ONCE);
    const visit = (object: Manifest): Promise<void> => {
      const ref = refOf(kind, object, this.config);
      return turns.run(() => work(ref, object)).catch((error: unknown) => this.noteFailure(ref, error));
    };
    try {
      for await (const { items } of pagesOf(this.source.collection(all, undefined), { limit: PAGE_SIZE }))
        await Promise.all(items.map(visit));
    } catch (error) {
      if (!hasSuspendedNothing(kind, error)) this.report.onFailure(all, error);
    }
  }
}

/** There are no such objects, or they are Faros', and the gateway was never given the rights to suspend those. */
function hasSuspendedNothing(kind: Kind, error: unknown): boolean {
  return error instanceof (kind.contract ? MissingResource : MissingRight);
}
