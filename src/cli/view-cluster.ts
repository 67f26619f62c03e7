import type { Access } from '../client/access.js';
import { basePath } from '../contract/api-access.js';
import type { Manifest } from '../contract/dot-path.js';
import { viewPath } from '../protocol/pod-view.js';
import { printWarning } from './terminal.js';

/** The `server` of a kubeconfig for the Pod view. */
export function viewUrl(url: URL, workspace: string | undefined, resource: string): string {
  if (url.protocol === 'http:')
    printWarning('the server is plain HTTP, over which kubectl sends no token; use an https:// address');
  const base = basePath(url, workspace ? encodeURIComponent(workspace) : undefined);
  return url.origin + base + viewPath(encodeURIComponent(resource));
}

/** The fields of a kubeconfig's `cluster` that say how to trust a server. */
export function clusterOf({ tls: { ca, servername } }: Access): Manifest {
  return {
    ...(ca && { 'certificate-authority-data': Buffer.from(String(ca)).toString('base64') }),
    ...(servername && { 'tls-server-name': servername }),
  };
}
