import { LRUCache } from 'lru-cache';
import type { Contract } from '../../contract/contract.js';
import { type Manifest, textAt, walk } from '../../contract/dot-path.js';
import { isObjectName } from '../../contract/names.js';
import type { ObjectRef } from '../../contract/object-ref.js';
import { messageOf } from '../../contract/refusal.js';
import type { Instance } from '../../core/call/instance.js';
import { nameInRef, runtimeNamespaceOf } from '../../core/confinement/resolve.js';
import type { ActivityWrites } from '../../core/telemetry/activity-writes.js';
import type { ActivitySummary } from '../../protocol/index-document.js';
import type { RuntimeObject, Source } from '../../sources/source.js';
import { clock } from '../../support/clock.js';
import { Semaphore } from '../../support/semaphore.js';

const INTERVAL_MS = 30_000;
/** With watches, these writes would be most of the load on the API server. */
const WATCHING_INTERVAL_MS = 5 * 60_000;
const FIRST_RETRY_MS = 1000;
/** About an hour of retries, after which a marker that cannot be written is given up. */
const MAX_FAILURES = 120;
const FLUSH_TRIES = 3;
const MAX_WRITES_AT_ONCE = 32;
const MAX_QUIET = 100_000;
/** A reaper whose clock is behind would take a marker in its future for none. */
const CLOCK_SKEW_MS = 1000;
const ACTIVITY_ANNOTATION = 'faros.sh/last-activity';
const REF_PATH = 'status.runtimeRef';
const API_VERSION = /^([^/]+)\/v\d+(?:(?:alpha|beta)\d+)?$/;

/** Where activity is written, or why it cannot be. */
type MarkerOrReason = { readonly marker: RuntimeObject } | { readonly reason: string };

declare module '../../core/call/instance.js' {
  interface Instance {
    activity?: MarkerOrReason;
  }
}

/** The runtime object that carries an instance's activity annotation. */
export function resolveMarker(ref: ObjectRef, object: Manifest, contract: Contract): MarkerOrReason {
  const expected = contract.runtimeResource;
  if (!expected)
    return {
      reason: contract.template
        ? `${contract.owner} has no instanceCRD`
        : 'it is written only for a kind that has idle',
    };
  try {
    const namespace = runtimeNamespaceOf(ref);
    const name = nameInRef(object, REF_PATH, namespace, isObjectName);
    const apiVersion = textAt(object, `${REF_PATH}.apiVersion`) ?? '';
    const { group, resource } = expected;
    if (API_VERSION.exec(apiVersion)?.[1] !== group || walk(object, `${REF_PATH}.resource`) !== resource) {
      return { reason: `${REF_PATH} must name one of ${resource}.${group}` };
    }
    return { marker: { apiVersion, resource, namespace, name } };
  } catch (error) {
    return { reason: messageOf(error) };
  }
}

/** An instance that was written for within the last interval, or has a write to come. */
interface Burst {
  instance: Instance;
  lastActivity: number;
  unwritten: boolean;
  failures: number;
  /** Why the last write failed, in words for the tenant. */
  failure?: string | undefined;
  timer?: NodeJS.Timeout;
  writing?: Promise<void>;
}

type LastUse = Pick<Instance, 'uid'> & Pick<Burst, 'lastActivity' | 'failure'>;

/**
 * Writes Faros' marker off the request's path: at once, then at most once an interval, and never losing the last.
 * Its reaper is another program, so no call can wait for a write, as one does for the marker of `idle`.
 */
export class Activity {
  unrecordable = 0;
  private readonly bursts = new Map<string, Burst>();
  private readonly quiet = new LRUCache<string, LastUse>({ maxSize: MAX_QUIET, sizeCalculation: () => 1 });
  private readonly turns = new Semaphore(MAX_WRITES_AT_ONCE);
  private closed = false;

  constructor(
    private readonly source: Pick<Source, 'annotate' | 'watching'>,
    private readonly writes: ActivityWrites,
  ) {}

  touch(instance: Instance): void {
    const burst = this.bursts.get(instance.ref.key);
    if (burst && !isFreshStart(burst.instance, instance)) {
      // An open connection goes on reporting the instance as it was when it opened.
      if (instance.seenAt > burst.instance.seenAt) burst.instance = instance;
      burst.lastActivity = clock.wallTime();
      burst.unwritten = true;
      return;
    }
    clock.clear(burst?.timer);
    const first: Burst = { instance, lastActivity: clock.wallTime(), unwritten: true, failures: 0 };
    this.bursts.set(instance.ref.key, first);
    this.tick(first);
  }

  summary({ ref, uid, contract, activity }: Instance): ActivitySummary {
    const burst = this.bursts.get(ref.key);
    const known = burst ? { ...burst, uid: burst.instance.uid } : this.quiet.get(ref.key);
    const { lastActivity: last, failure } = known && known.uid === uid ? known : {};
    const { idleTimeoutSeconds } = contract;
    return {
      recorded: hasMarker(activity) && !failure,
      reason: activity && 'reason' in activity ? activity.reason : failure,
      lastActivity: last ? new Date(last).toISOString() : undefined,
      idleTimeoutSeconds,
      idleDeadline:
        last && idleTimeoutSeconds ? new Date(last + idleTimeoutSeconds * 1000).toISOString() : undefined,
    };
  }

  /** For shutdown: writes all that is unwritten now, and schedules nothing more. */
  async flush(): Promise<void> {
    this.closed = true;
    const flush = async (burst: Burst): Promise<void> => {
      clock.clear(burst.timer);
      await burst.writing;
      for (let tries = 0; burst.unwritten && tries < FLUSH_TRIES; tries++) {
        burst.writing = this.write(burst);
        await burst.writing;
      }
    };
    await Promise.all([...this.bursts.values()].map(flush));
  }

  private tick(burst: Burst): void {
    const { ref, uid, contract } = burst.instance;
    if (!burst.unwritten) {
      this.bursts.delete(ref.key);
      this.quiet.set(ref.key, { uid, lastActivity: burst.lastActivity, failure: burst.failure });
      return;
    }
    burst.writing = this.write(burst).then(() => {
      if (this.closed || this.bursts.get(ref.key) !== burst) return;
      const longest = this.source.watching && burst.failures === 0 ? WATCHING_INTERVAL_MS : INTERVAL_MS;
      const interval = Math.min(longest, (contract.idleTimeoutSeconds ?? 0) * 250 || INTERVAL_MS);
      const backoff = burst.failures > 0 ? FIRST_RETRY_MS * 2 ** (burst.failures - 1) : interval;
      burst.timer = clock.setTimeout(() => this.tick(burst), Math.min(interval, backoff)).unref();
    });
  }

  private async write(burst: Burst): Promise<void> {
    const { activity, ref, contract } = burst.instance;
    burst.unwritten = false;
    if (!hasMarker(activity)) {
      // Other kinds, and Templates with no `instanceCRD`, ask for no marker.
      if (contract.runtimeResource) this.unrecordable++;
      return;
    }
    const mark = (): Promise<void> => {
      const time = new Date(clock.wallTime() - CLOCK_SKEW_MS);
      return this.source.annotate(activity.marker, { [ACTIVITY_ANNOTATION]: time.toISOString() });
    };
    try {
      await this.writes.run({ instance: ref.key }, () => this.turns.run(mark));
      burst.failures = 0;
      burst.failure = undefined;
    } catch (error) {
      burst.failures++;
      burst.failure = `the marker on ${activity.marker.resource} cannot be written: ${messageOf(error)}`;
      burst.unwritten ||= burst.failures < MAX_FAILURES;
    }
  }
}

/** A re-created instance, or one that has just got its runtimeRef, must not wait for its first write. */
function isFreshStart(known: Instance, reported: Instance): boolean {
  if (reported.seenAt <= known.seenAt) return false;
  return reported.uid !== known.uid || (hasMarker(reported.activity) && !hasMarker(known.activity));
}

function hasMarker(activity: MarkerOrReason | undefined): activity is { readonly marker: RuntimeObject } {
  return activity !== undefined && 'marker' in activity;
}
