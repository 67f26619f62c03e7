import { API_PATH } from '../contract/address.js';

export const TABLE_TYPE = 'application/json;as=Table;v=v1;g=meta.k8s.io';

/** In place of a resource: the view of the real Pods of every kind that has `pods`. */
export const ALL_KINDS = 'all';

export function viewPath(resource: string): string {
  return `${API_PATH}/podviews/${resource}/proxy`;
}
