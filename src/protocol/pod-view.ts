import { API_PATH } from '../contract/address.js';

export const TABLE_TYPE = 'application/json;as=Table;v=v1;g=meta.k8s.io';

export function viewPath(resource: string): string {
  return `${API_PATH}/podviews/${resource}/proxy`;
}
