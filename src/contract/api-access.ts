import type { ConnectionOptions } from 'node:tls';

/** An API server's address, and a credential for it. */
export interface ApiServerAccess {
  readonly url: URL;
  readonly tls: ConnectionOptions;
  /** Changes when `url` or `tls` does. */
  readonly key: string;
  readonly headers: Readonly<Record<string, string>>;
}

/** The path of a server's URL or, given a kcp workspace, that path with the workspace in place of its own. */
export function basePath(url: URL, workspace?: string): string {
  const written = url.pathname.replace(/\/+$/, '');
  return workspace === undefined
    ? written
    : `${written.replace(/\/clusters\/[^/]+$/, '')}/clusters/${workspace}`;
}

/** For a call with someone's token: an API server would take the certificate and ignore the token. */
export function withoutClientCertificate({
  ca,
  servername,
  rejectUnauthorized,
}: ConnectionOptions): ConnectionOptions {
  return { ca, servername, rejectUnauthorized };
}
