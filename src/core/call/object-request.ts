import type { Caller } from '../../contract/caller.js';
import type { Contract, ServiceVerb } from '../../contract/contract.js';
import type { Manifest } from '../../contract/dot-path.js';
import { isLabel, isVerbName } from '../../contract/names.js';
import { type ObjectRef, objectRefOf } from '../../contract/object-ref.js';
import type { Refusal } from '../../contract/refusal.js';
import { isTrue } from '../../protocol/channels.js';
import type { Instance } from './instance.js';

/** A verb of an object, or its index. */
export interface ObjectScope {
  readonly ref: ObjectRef;
  readonly component: string | undefined;
  /** Absent for the index. */
  readonly verb: string | undefined;
  /** A replica's id, or `oldest`. */
  readonly replica?: string | undefined;
  /** The caller did not ask for that replica, so a transport that cannot pick one is no error. */
  readonly isReplicaOptional?: boolean;
  readonly grant?: Grant | undefined;
  readonly pod?: PodOptions | undefined;
}

/** What a call asks of one of the object's own Pods, as far as the decision depends on it. */
export interface PodOptions {
  readonly container?: string | undefined;
  readonly port?: number | undefined;
  /** The log of the container's last run. */
  readonly isPrevious?: boolean;
  /** The port is reached from inside the Pod. */
  readonly isLoopback?: boolean;
  /** The component whose loopback is meant. */
  readonly loopbackOf?: string | undefined;
}

/** The query of any other verb is the app's own. Agents read these too, so a wrong value is not refused here. */
export function podOptionsIn(verb: string | undefined, query: string): PodOptions | undefined {
  if (verb !== 'log' && verb !== 'exec' && verb !== 'portforward') return undefined;
  const parameters = new URLSearchParams(query);
  if (verb === 'portforward') return portOptionsIn(parameters);
  const named = parameters.get('container') || undefined;
  const container = named === undefined || isLabel(named) ? named : '?';
  const isPrevious = verb === 'log' && isTrue(parameters.get('previous'));
  return container || isPrevious ? { container, isPrevious } : undefined;
}

function portOptionsIn(parameters: URLSearchParams): PodOptions | undefined {
  const ports = parameters.getAll('ports').join();
  const loopback = parameters.get('loopback');
  if (loopback === null) return ports ? { port: portIn(ports) } : undefined;
  const loopbackOf = loopback === '' ? undefined : isVerbName(loopback) ? loopback : '?';
  return { port: portIn(ports), isLoopback: true, loopbackOf };
}

/** Zero if it is not one number. */
export function portIn(text: string): number {
  return /^\d{1,5}$/.test(text) ? Number(text) : 0;
}

/**
 * The terms on which a caller who signed in earlier may call, with no token. They only narrow the user's rights.
 * A plan keeps its grant, so that must hold no text that was cut from a request's head.
 */
export interface Grant {
  /** Grants with one key get the same decisions. */
  readonly key: string;
  /** The state of the object that it was given for, which may be newer than a cached copy. */
  readonly generation: string | undefined;
  /** Subresources that the user must be allowed to create. */
  readonly rights: readonly string[];
  /** By `clock.wallTime()`. */
  readonly expiresAt: number;
  ended(): Refusal;
  /** Throws unless it holds for the object as that is now. */
  check(object: Manifest): void;
  /** The verb as it is served on these terms. Throws if it is not. */
  verbFor(scope: ObjectScope, contract: Contract, object: Manifest): ServiceVerb;
}

/** All that a decision about an object depends on. */
export interface ObjectRequest {
  readonly caller: Caller;
  readonly scope: ObjectScope;
  readonly method: string;
  /** The protocols on offer, if the request is an upgrade. */
  readonly upgrade: string | undefined;
  /** For a stream that is not of one verb. It takes the place of a verb's checks, and throws a Refusal. */
  readonly recheck?: () => Promise<Instance | undefined>;
}

/** No part can hold a space: each comes from a request line or is a hash. */
export function keyOf({ caller, scope, method, upgrade }: ObjectRequest): string {
  const { ref, component = '', verb = '', replica = '', isReplicaOptional, grant, pod } = scope;
  const switching =
    upgrade === undefined ? '' : upgrade.toLowerCase() === 'websocket' ? 'websocket' : 'other';
  // A Map finds a joined string sooner than one that a template has left in pieces.
  const key = [
    caller.key,
    ref.key,
    component,
    verb,
    method,
    switching,
    isReplicaOptional ? '?' : replica,
  ].join(' ');
  const whole = pod ? `${key} ${JSON.stringify(pod)}` : key;
  return grant ? `${whole} ${grant.key}` : whole;
}

/** A copy for keeping. Its strings were cut from a request's head, and would keep all of that alive. */
export function copyOf({
  scope: { ref, grant, ...scope },
  caller,
  method,
  upgrade,
}: ObjectRequest): ObjectRequest {
  const names = [ref.workspace, ref.namespace, ref.name] as const;
  const copy = structuredClone({ names, scope, rest: { caller, method, upgrade } });
  return { scope: { ref: objectRefOf(ref.kind, ...copy.names), grant, ...copy.scope }, ...copy.rest };
}
