import type { Caller } from '../contract/caller.js';
import type { PageQuery, Selectors, WatchQuery } from '../contract/collection.js';
import { type ObjectRef, objectRefOf } from '../contract/object-ref.js';
import { nameOf, type PreviewTerms, type VerbAddress } from '../contract/preview.js';
import type { PodForm } from '../protocol/pods.js';

/** A verb of an object, or its index. */
export interface ObjectScope {
  readonly type: 'object';
  readonly ref: ObjectRef;
  readonly component: string | undefined;
  /** Absent for the index. */
  readonly verb: string | undefined;
  /** A replica's id, or `oldest`. */
  readonly replica?: string | undefined;
  /** The caller did not ask for that replica, so a transport that cannot pick one is no error. */
  readonly isReplicaOptional?: boolean;
  /** With no verb: a session of `kubectl port-forward`, as its rechecks ask about it. */
  readonly isPortForward?: boolean;
  /** Set for a browser on the verb's own origin. A link that is still to be made has only `isShared`. */
  readonly preview?: PreviewTerms | Pick<PreviewTerms, 'isShared'>;
  /** With `preview`: the browser is on this other verb's origin. */
  readonly calledFrom?: VerbAddress | undefined;
}

/** The log or exec of a container in the Pod view. */
export interface ContainerScope {
  readonly type: 'container';
  readonly ref: ObjectRef;
  readonly subresource: 'log' | 'exec';
  /** Absent for the default one. */
  readonly container: string | undefined;
  /** Whether stdin or a terminal is asked for. */
  readonly isInteractive: boolean;
}

/** One object as a Pod. */
export interface PodScope {
  readonly type: 'pod';
  readonly ref: ObjectRef;
  /** Where it is shown. The namespace that is reviewed is the ref's. */
  readonly namespace: string | undefined;
  readonly form: PodForm;
}

/** A list or watch of objects as Pods. The ref has a name if the selectors pick one. */
export type PodsScope = Omit<PodScope, 'type'> & { readonly type: 'pods'; readonly selectors: Selectors } & (
    | { readonly verb: 'list'; readonly query: PageQuery }
    | { readonly verb: 'watch'; readonly query: WatchQuery }
  );

/** The Pod view's API discovery. */
export interface ViewDiscoveryScope {
  readonly type: 'viewDiscovery';
  readonly workspace: string;
  readonly json: string;
}

/** Port forwarding in the Pod view. */
export interface PortScope {
  readonly type: 'port';
  readonly ref: ObjectRef;
  /** As the caller wrote it. Absent for kubectl's session, whose connections each name their own. */
  readonly port: string | undefined;
  /** Whether it is one of those connections. */
  readonly isInSession: boolean;
}

/** The gateway's own API discovery. */
export interface DiscoveryScope {
  readonly type: 'discovery';
}

/** A path of the rest of the Kubernetes API. */
export interface PassthroughScope {
  readonly type: 'passthrough';
  readonly workspace: string | undefined;
  readonly path: string;
}

/** The making of a link to a preview, its opening, or the end of its session. */
export type PreviewScope =
  | { readonly type: 'previewLinks'; readonly workspace: string; readonly namespace: string | undefined }
  | { readonly type: 'previewSignIn'; readonly of: ObjectScope }
  | { readonly type: 'previewSignOut' };

/** What a request is about. */
export type Scope =
  | ObjectScope
  | ContainerScope
  | PortScope
  | PodScope
  | PodsScope
  | ViewDiscoveryScope
  | PreviewScope
  | DiscoveryScope
  | PassthroughScope;

/** All that a decision depends on. */
export interface AccessRequest<Of extends Scope = Scope> {
  readonly caller: Caller;
  readonly scope: Of;
  readonly method: string;
  /** The protocols on offer, if the request is an upgrade. */
  readonly upgrade: string | undefined;
}

export type ObjectRequest = AccessRequest<ObjectScope>;

export function isForObject(request: AccessRequest): request is ObjectRequest {
  return request.scope.type === 'object';
}

/** No part can hold a space: each comes from a request line or is a hash. */
export function keyOf({ caller, scope, method, upgrade }: ObjectRequest): string {
  const { ref, component = '', verb = '', replica = '', isReplicaOptional, preview } = scope;
  const switching =
    upgrade === undefined ? '' : upgrade.toLowerCase() === 'websocket' ? 'websocket' : 'other';
  const key = `${caller.key} ${ref.key} ${component} ${verb} ${method} ${switching} ${isReplicaOptional ? '?' : replica}`;
  if (!preview) return key;
  const from = scope.calledFrom ? nameOf(scope.calledFrom) : '';
  return `${key} ${from} ${preview.isShared} ${'epoch' in preview ? `${preview.epoch} ${preview.uid}` : ''}`;
}

/** A copy for keeping. Its strings were cut from a request's head, and would keep all of that alive. */
export function copyOf({ scope: { ref, ...scope }, caller, method, upgrade }: ObjectRequest): ObjectRequest {
  const names = [ref.workspace, ref.namespace, ref.name] as const;
  const copy = structuredClone({ names, scope, rest: { caller, method, upgrade } });
  return { scope: { ref: objectRefOf(ref.kind, ...copy.names), ...copy.scope }, ...copy.rest };
}
