import type { Caller } from './caller.js';
import { type Manifest, textAt } from './dot-path.js';
import type { ObjectRef } from './object-ref.js';
import { Refusal } from './refusal.js';

/** What a Sluice token is for. It only narrows its maker's rights. */
export interface TokenScope {
  readonly id: string;
  readonly workspace: string;
  /** Absent if it is for every object. */
  readonly object?:
    | {
        readonly resource: string;
        readonly namespace?: string | undefined;
        readonly name: string;
        readonly uid?: string | undefined;
      }
    | undefined;
  /** Absent if it is for every verb. */
  readonly verbs?: readonly string[] | undefined;
}

export class OutOfScope extends Refusal {
  constructor(purpose: string) {
    super(403, 'authorize', `this Sluice token is only for ${purpose}`);
  }
}

declare module './caller.js' {
  interface UserCaller {
    /** Set if the caller came with a Sluice token. */
    readonly scope?: TokenScope;
  }
}

export function scopeOf(caller: Caller): TokenScope | undefined {
  return caller.type === 'user' ? caller.scope : undefined;
}

export function isInScope(caller: Caller, { workspace, kind, namespace, name }: ObjectRef): boolean {
  const scope = scopeOf(caller);
  if (!scope?.object) return !scope || scope.workspace === workspace;
  const { object } = scope;
  const isSame = object.resource === kind.resource && object.namespace === namespace && object.name === name;
  return isSame && scope.workspace === workspace;
}

export function checkInScope(caller: Caller, ref: ObjectRef): void {
  if (isInScope(caller, ref)) return;
  const { workspace, object } = scopeOf(caller) ?? {};
  const where = object?.namespace ? ` in namespace "${object.namespace}"` : '';
  const isOfWorkspace = !object || workspace !== ref.workspace;
  throw new OutOfScope(
    isOfWorkspace ? `workspace "${workspace}"` : `${object.resource}/${object.name}${where}`,
  );
}

/** False for an object that has only the name of the one that a token is for. */
export function isBoundUid(caller: Caller, uid: string | undefined): boolean {
  const object = scopeOf(caller)?.object;
  return !object || object.uid === uid;
}

export function isBoundObject(caller: Caller, object: Manifest): boolean {
  return isBoundUid(caller, textAt(object, 'metadata.uid'));
}

export function mayCall(caller: Caller, verb: string): boolean {
  return scopeOf(caller)?.verbs?.includes(verb) !== false;
}

/** Throws unless the caller may call one of these. */
export function checkMayCall(caller: Caller, ...verbs: string[]): void {
  if (!verbs.some((verb) => mayCall(caller, verb)))
    throw new OutOfScope(`${scopeOf(caller)?.verbs?.join(', ')}, and not for ${verbs.join(' or ')}`);
}

export function checkNotSluiceToken(caller: Caller, act: string): void {
  if (scopeOf(caller))
    throw new Refusal(403, 'authorize', `a Sluice token cannot ${act}; use your own credential`);
}
