import { z } from 'zod';
import type { Contract } from '../../contract/contract.js';
import { isRecord, jsonIn, type Manifest } from '../../contract/dot-path.js';
import { labelSelector } from '../../contract/label-selector.js';

export const IDLE_ANNOTATION = 'sluice.dev/idle';
const MAX_AFTER_SECONDS = 365 * 86_400;
const MAX_WRITE_INTERVAL_MS = 5 * 60_000;
/** What names an object, or belongs to its controller. */
const RESERVED = ['apiVersion', 'kind', 'status'];

type Scalar = string | number | boolean;

/** One field that a suspension sets. */
export interface SuspendedField {
  readonly path: readonly string[];
  readonly value: Scalar;
}

export interface IdlePolicy {
  readonly afterMs: number;
  readonly wakeMs: number;
  /** Empty if activity is only recorded. */
  readonly fields: readonly SuspendedField[];
  /** The labels that an object must carry to be suspended. */
  readonly selector?: Readonly<Record<string, string>> | undefined;
}

export const idleShape = {
  afterSeconds: z
    .number()
    .min(2)
    .max(MAX_AFTER_SECONDS)
    .describe('How long an object may go unused before it is suspended.'),
  suspend: z
    .record(z.string(), z.unknown())
    .superRefine((patch, context) => {
      for (const [path, message] of problemsIn(patch)) context.addIssue({ code: 'custom', path, message });
    })
    .optional()
    .describe('A merge patch of the object, with scalar leaves. Without it, activity is only recorded.'),
  selector: labelSelector.optional().describe('Labels that an object must carry to be suspended.'),
  wakeSeconds: z.number().positive().max(3600).default(120).describe('How long a call waits for a wake.'),
};

/** A contract's `idle`, or why that is not in force. */
interface DeclaredIdle {
  readonly idle?: IdlePolicy;
  readonly idleProblem?: string;
}

const declared = new WeakMap<Contract, DeclaredIdle>();

/** The same contract always gives the same policy. */
export function idleOf(contract: Contract | undefined): DeclaredIdle {
  const option = contract?.options.idle;
  if (!option) return {};
  const found =
    declared.get(contract) ??
    (contract.template ? idleOfAnnotation(String(option)) : { idle: idlePolicyOf(idleSchema.parse(option)) });
  declared.set(contract, found);
  return found;
}

const idleSchema = z.strictObject(idleShape);

export function idlePolicyOf(settings: z.output<typeof idleSchema>): IdlePolicy {
  const { afterSeconds, suspend, selector, wakeSeconds } = settings;
  const fields = leavesOf(suspend ?? {}).flatMap(([path, value]) =>
    isScalar(value) ? [{ path, value }] : [],
  );
  return { afterMs: afterSeconds * 1000, wakeMs: wakeSeconds * 1000, fields, selector };
}

/** A mistake in a Template's annotation leaves its Instances running, and still served. */
export function idleOfAnnotation(text: string): DeclaredIdle {
  const settings = jsonIn(text);
  if (!isRecord(settings)) return { idleProblem: `${IDLE_ANNOTATION} is not a JSON object` };
  const parsed = idleSchema.safeParse(settings);
  if (parsed.success) return { idle: idlePolicyOf(parsed.data) };
  const problems = parsed.error.issues.map(({ path, message }) =>
    [path.join('.'), message].filter(Boolean).join(': '),
  );
  return { idleProblem: `${IDLE_ANNOTATION} is malformed: ${problems.join('; ')}` };
}

/** A call writes a new marker once the stored one is this old. So the last call can be this much later than the marker. */
export function writeIntervalMs(timeoutMs: number): number {
  return Math.min(timeoutMs / 4, MAX_WRITE_INTERVAL_MS);
}

/** When an object whose marker has this time is due to be suspended. */
export function suspendAt({ afterMs }: IdlePolicy, markedAt: number): number {
  return markedAt + writeIntervalMs(afterMs) + afterMs;
}

/** Whether `next` can wake all that `earlier` has suspended. */
export function suspendsAlike(earlier: IdlePolicy, next: IdlePolicy | undefined): boolean {
  const known = new Set(next?.fields.map((each) => JSON.stringify(each)));
  return earlier.fields.every((each) => known.has(JSON.stringify(each)));
}

export function suspends(policy: IdlePolicy | undefined): policy is IdlePolicy {
  return policy !== undefined && policy.fields.length > 0;
}

export function isScalar(value: unknown): value is Scalar {
  return typeof value === 'string' || typeof value === 'boolean' || Number.isFinite(value);
}

function leavesOf(patch: Manifest, parents: string[] = []): [path: string[], value: unknown][] {
  return Object.entries(patch).flatMap(([key, value]) =>
    isRecord(value) && Object.keys(value).length > 0
      ? leavesOf(value, [...parents, key])
      : [[[...parents, key], value]],
  );
}

function* problemsIn(patch: Manifest): Iterable<[path: string[], message: string]> {
  const leaves = leavesOf(patch);
  if (leaves.length === 0) yield [[], 'must set a field, such as spec.replicas; or remove it'];
  for (const [path, value] of leaves) {
    const [top = '', map, key = ''] = path;
    const isLabelOrAnnotation = path.length === 3 && (map === 'labels' || map === 'annotations');
    if (!isScalar(value)) yield [path, 'must be a string, a number, true or false'];
    else if (RESERVED.includes(top) || path.includes('__proto__')) yield [path, 'cannot be patched'];
    else if (top === 'metadata' && (!isLabelOrAnnotation || key.startsWith('sluice.dev/')))
      yield [path, 'cannot be patched; of metadata, only labels and annotations outside sluice.dev/ can'];
    else if (top === 'metadata' && typeof value !== 'string') yield [path, 'must be a string; quote it'];
  }
}
