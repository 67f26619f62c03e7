import type { Logger } from 'pino';
import { type Config, scopesOf } from '../../config/config.js';
import { type Manifest, textAt } from '../../contract/dot-path.js';
import { type Kind, type ObjectRef, objectRefOf } from '../../contract/object-ref.js';
import { detailOf } from '../../contract/refusal.js';
import type { Informers } from '../../kube/informers.js';
import { Reflector } from '../../kube/reflector.js';
import type { ObjectStore } from '../../sources/object-store.js';
import { clock } from '../../support/clock.js';
import {
  type Candidate,
  candidateOf,
  KEEPS_BEING_UNDONE,
  mayNeedPatch,
  UNDONE_TOO_OFTEN,
} from './candidate.js';
import { IDLE_ANNOTATION, type IdlePolicy, idleOf, idleOfAnnotation, suspends } from './policy.js';
import { annotationText } from './state.js';
import { namesOf } from './transitions.js';

const RENEW_SECONDS = { min: 2, max: 60 };
const TEMPLATE_RENEW_SECONDS = 30;

/** A Template that suspends its Instances. */
interface Suspending {
  readonly annotation: string;
  readonly policy: IdlePolicy;
}

/** Follows every object that has a `suspend`, with the informer of each kind, or for each of its namespaces. */
export class Candidates {
  private readonly byKind = new Map<Kind, Reflector<Candidate>[]>();
  private readonly templates: Reflector<Suspending> | undefined;
  private templatesProblem: unknown;
  private hasNewPolicies = false;

  constructor(
    private readonly config: Config,
    private readonly informers: Informers,
    private readonly store: Pick<ObjectStore, 'template'>,
    private readonly log: Logger,
    private readonly onSuspendedOrWoken: (ref: ObjectRef) => void,
  ) {
    for (const kind of config.catalog.kinds.values()) {
      const policy = idleOf(kind.contract).idle;
      if (suspends(policy)) this.follow(kind, () => policy);
    }
    const { templates } = config.catalog;
    if (!templates) return;
    this.templates = new Reflector(informers.of(templates.kind, undefined), {
      renewSeconds: TEMPLATE_RENEW_SECONDS,
      pollsWithoutWatch: true,
      convert: (template, before) => this.suspendingOf(template, before),
      onChange: () => {
        this.hasNewPolicies = true;
      },
      // Not logged: a gateway whose Templates have no `idle` needs no right to list them.
      onProblem: (error) => {
        this.templatesProblem = error;
      },
    });
  }

  /** What may need a patch in each collection, and how long that has been followed without a failure. */
  *collections(): Iterable<{ candidates: Iterable<Candidate>; steadyMs: number }> {
    for (const kind of this.config.catalog.kinds.values()) if (!kind.contract) this.followByTemplate(kind);
    this.hasNewPolicies = false;
    for (const { items, steadySince } of [...this.byKind.values()].flat())
      if (steadySince !== undefined)
        yield { candidates: pendingOf(items), steadyMs: clock.now() - steadySince };
  }

  /** The object as it was last seen, or why it is not being followed. */
  find({ kind, namespace = '', name }: ObjectRef): Candidate | string | undefined {
    if (!kind.contract && this.templatesProblem) return 'the gateway cannot list Templates';
    const index = scopesOf(kind, this.config).findIndex((each) => (each ?? namespace) === namespace);
    if (index < 0) return 'its namespace is not in kubernetes.namespaces';
    const reflector = this.byKind.get(kind)?.[index];
    if (reflector && reflector.steadySince === undefined) return `the gateway cannot list ${kind.resource}`;
    return reflector?.items.get(`${namespace}/${name}`);
  }

  /** A watch that has gone silent must not suspend an Instance on terms that its Template no longer has. */
  async isPolicyCurrent({ template, idle }: Candidate): Promise<boolean> {
    if (template === undefined) return true;
    const known = this.templates?.items.get(`/${template}`);
    if (known?.policy !== idle.policy) return false;
    return annotationText(await this.store.template(template), IDLE_ANNOTATION) === known.annotation;
  }

  close(): void {
    for (const reflector of [this.templates, ...[...this.byKind.values()].flat()]) reflector?.close();
  }

  private suspendingOf(template: Manifest, before: Suspending | undefined): Suspending | undefined {
    const annotation = annotationText(template, IDLE_ANNOTATION);
    if (!annotation) return undefined;
    if (annotation === before?.annotation) return before;
    const { idle, idleProblem } = idleOfAnnotation(annotation);
    if (idle) return suspends(idle) ? { annotation, policy: idle } : undefined;
    const name = textAt(template, 'metadata.name');
    this.log.warn({ template: name, error: idleProblem }, 'a Template suspends nothing');
    return undefined;
  }

  /** Only while a Template suspends them, or one is still to be woken. */
  private followByTemplate(kind: Kind): void {
    if (!this.templates) return;
    const { items } = this.templates;
    const reflectors = this.byKind.get(kind);
    if (!reflectors && items.size > 0)
      this.follow(kind, (instance) => items.get(`/${textAt(instance, 'spec.template')}`)?.policy);
    // What is kept of an Instance depends on its policy.
    if (this.hasNewPolicies) for (const reflector of reflectors ?? []) reflector.relist();
    if (items.size > 0 || !reflectors?.every((reflector) => reflector.items.size === 0)) return;
    for (const reflector of reflectors) reflector.close();
    this.byKind.delete(kind);
  }

  private follow(kind: Kind, policyOf: (object: Manifest) => IdlePolicy | undefined): void {
    const shortestAfterMs = (): number =>
      idleOf(kind.contract).idle?.afterMs ??
      Math.min(...[...(this.templates?.items.values() ?? [])].map(({ policy }) => policy.afterMs));
    const scopes = scopesOf(kind, this.config);
    // With no label selector, since an object that has lost its label must be seen to be woken.
    const reflectorOf = (namespace: string | undefined): Reflector<Candidate> =>
      new Reflector(this.informers.of(kind, namespace), {
        // So that a dropped watch is noticed well within the timeout, at under one call a second in all.
        get renewSeconds() {
          const seconds = Math.min(RENEW_SECONDS.max, Math.floor(shortestAfterMs() / 8000));
          return Math.max(seconds, RENEW_SECONDS.min * scopes.length);
        },
        pollsWithoutWatch: true,
        convert: (object, before) =>
          candidateOf(before?.ref ?? refOf(kind, object, this.config), object, policyOf(object), before),
        onChange: (now, before) => now && before && this.noteChange(now, before),
        onProblem: (error) => {
          const where = { resource: kind.resource, namespace };
          if (error) this.log.warn({ ...where, error: detailOf(error) }, 'idle objects cannot be looked for');
          else this.log.info(where, 'idle objects are looked for again');
        },
      });
    this.byKind.set(kind, scopes.map(reflectorOf));
  }

  private noteChange({ ref, idle, undone }: Candidate, before: Candidate): void {
    if (idle.suspension !== before.idle.suspension || idle.wokenAt !== before.idle.wokenAt)
      this.onSuspendedOrWoken(ref);
    if (undone >= UNDONE_TOO_OFTEN && undone !== before.undone)
      this.log.warn(namesOf(ref), KEEPS_BEING_UNDONE);
  }
}

export function refOf(kind: Kind, object: Manifest, { workspace }: Config): ObjectRef {
  const name = textAt(object, 'metadata.name') ?? '';
  return objectRefOf(kind, workspace, textAt(object, 'metadata.namespace'), name);
}

/** In a random order: replicas that shared one would send the same patches at the same moment. */
function* pendingOf(items: ReadonlyMap<string, Candidate>): Iterable<Candidate> {
  const now = clock.wallTime();
  const pending: { key: string; rank: number }[] = [];
  items.forEach((candidate, key) => {
    if (mayNeedPatch(candidate, now)) pending.push({ key, rank: Math.random() });
  });
  for (const { key } of pending.sort((a, b) => a.rank - b.rank)) {
    // By its turn, the watch may have brought a newer version.
    const candidate = items.get(key);
    if (candidate) yield candidate;
  }
}
