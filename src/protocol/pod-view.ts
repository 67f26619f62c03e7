import { type Address, API_PATH } from '../contract/address.js';
import type { WatchQuery } from '../contract/collection.js';
import type { Catalog, ObjectRef } from '../contract/object-ref.js';
import { Refusal } from '../contract/refusal.js';
import { isTrue } from './channels.js';

const VIEW =
  /^(?:\/clusters\/([^/]+))?\/apis\/subresources\.sluice\.dev\/v1alpha1\/podviews\/([^/]+)\/proxy(\/[^?]*)?(\?.*)?$/;

/** The longest that one watcher stays. */
export const MAX_WATCH_SECONDS = 30 * 60;
export const TABLE_TYPE = 'application/json;as=Table;v=v1;g=meta.k8s.io';

/** In place of a resource: the view of the real Pods of every kind that has `pods`. */
export const ALL_KINDS = 'all';

export function viewPath(resource: string): string {
  return `${API_PATH}/podviews/${resource}/proxy`;
}

/** `path` is below the view's root. Undefined for the address of anything but a view. */
export function parseViewUrl(
  url: string,
): { workspace: string | undefined; resource: string; path: string; query: string } | undefined {
  const match = url.includes('/podviews/') && VIEW.exec(url);
  if (!match) return undefined;
  const [, workspace, resource = '', path = '/', query = ''] = match;
  return { workspace, resource, path, query };
}

/** A call in the view as the address of the object's own verb. */
export function verbAddress(ref: ObjectRef, verb: string | undefined, query: string): Address {
  const { workspace, namespace, name, kind } = ref;
  const prefix = viewPath(kind.resource);
  const rest = { component: undefined, componentInQuery: false, tail: '' };
  return { workspace, namespace, resource: kind.resource, name, verb, prefix, query, ...rest };
}

/** How a caller wants Pods: as they are, or as a Table whose rows each carry this much of one. */
export type PodForm = 'Pod' | TableForm;

export interface TableForm {
  readonly includeObject: 'None' | 'Metadata' | 'Object';
  /** Whether it has the columns of `idle`. */
  showsIdle?: boolean;
}

export function podFormOf(accept: string | undefined, query: URLSearchParams): PodForm {
  const wantsTable = accept
    ?.split(',')
    .some((type) => /;\s*as=Table\b/.test(type) && /;\s*v=v1\s*(;|$)/.test(type));
  if (!wantsTable) return 'Pod';
  const part = query.get('includeObject');
  return { includeObject: part === 'None' || part === 'Object' ? part : 'Metadata' };
}

export function watchQueryOf(query: URLSearchParams): WatchQuery {
  return {
    resourceVersion: digits(query, 'resourceVersion'),
    allowWatchBookmarks: isTrue(query.get('allowWatchBookmarks')),
    sendInitialEvents: query.has('sendInitialEvents') ? isTrue(query.get('sendInitialEvents')) : undefined,
    timeoutSeconds: Number(digits(query, 'timeoutSeconds') ?? 0),
  };
}

export function digits(query: URLSearchParams, name: string): string | undefined {
  const value = query.get(name) || undefined;
  if (value === undefined || /^\d{1,19}$/.test(value)) return value;
  throw new Refusal(400, 'parse', `${name} must be a whole number`);
}

/** How an API server ends a watch early. */
export function errorEvent(cause: Refusal): string {
  return `{"type":"ERROR","object":${cause.body()}}\n`;
}

/** Which of the two views a URL is in, if it is in one. */
export function viewAt(url: string, { kinds }: Catalog): 'realPods' | 'objectsAsPods' | undefined {
  const resource = parseViewUrl(url)?.resource;
  if (resource === undefined) return undefined;
  return resource === ALL_KINDS || kinds.get(resource)?.contract?.pods ? 'realPods' : 'objectsAsPods';
}
