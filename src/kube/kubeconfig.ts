import { existsSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import type { ApiServerAccess } from '../contract/api-access.js';
import { sha256 } from '../contract/caller.js';
import { readText } from '../support/documents.js';
import { readCluster } from './cluster.js';
import { type Context, contextIn } from './context.js';
import { CredentialCache } from './credential-cache.js';
import { impersonationHeaders } from './impersonation.js';
import { proxyFromVariables } from './proxy-variables.js';
import { Section, type Warn } from './section.js';
import { loginOf } from './user.js';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
export const NAMESPACE_FILE = join(SERVICE_ACCOUNT, 'namespace');

interface Choices {
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
  /** Replaces the user's credential, but not whom it impersonates. */
  readonly token?: string | undefined;
}

/** A kubeconfig that is read again on each use, so that its credential is followed as it rotates. */
export class Kubeconfig {
  private loaded: { readonly texts: string; readonly context: Context } | undefined;
  private readonly cache = new CredentialCache();
  private readonly warned = new Set<string>();

  /** With no files, it is the Pod's service account. */
  private constructor(
    private readonly role: 'client' | 'gateway',
    private readonly files: readonly string[],
    private readonly choices: Choices,
    private readonly onWarning: Warn,
  ) {}

  static forClient(choices: Choices, onWarning: Warn): Kubeconfig {
    return new Kubeconfig('client', findFiles(choices.kubeconfig), choices, onWarning);
  }

  static forGateway(file: string | undefined, onWarning: Warn): Kubeconfig {
    return new Kubeconfig('gateway', !file && inCluster() ? [] : findFiles(file), {}, onWarning);
  }

  async access(): Promise<ApiServerAccess & Pick<Context, 'namespace'>> {
    const context = await this.context();
    const cluster = await readCluster(context.cluster);
    const { url } = cluster;
    const isClient = this.role === 'client';
    // A Pod's variables are often meant for other traffic, so they never reroute a gateway.
    const proxyFor = (server: URL): URL | undefined =>
      isClient ? proxyFromVariables(server, process.env) : undefined;
    const proxy = cluster.proxy ?? proxyFor(url);
    const impersonation = impersonationHeaders(context.user);
    const options = { token: this.choices.token, isAttended: isClient, cache: this.cache, proxyFor };
    const { authorization, cert, key } = await loginOf(context, cluster, options);
    const tls = { ...cluster.tls, cert, key };
    return {
      url,
      tls,
      proxy,
      namespace: context.namespace,
      headers: { ...(authorization && { Authorization: authorization }), ...impersonation },
      key: sha256(JSON.stringify([url, proxy, tls])),
    };
  }

  /** After a 401. If a plugin gave that credential, the next `access` runs it again. */
  rejected({ headers, tls }: Pick<ApiServerAccess, 'headers' | 'tls'>): void {
    const token = headers.Authorization?.toString().replace(/^Bearer /, '');
    this.cache.reject({ token, cert: tls.cert?.toString() });
  }

  /** Says each thing once, however often the file is read. */
  readonly warn: Warn = (message) => {
    if (!this.warned.has(message)) this.onWarning(message);
    this.warned.add(message);
  };

  async context(): Promise<Context> {
    if (this.files.length === 0) return serviceAccount(this.warn);
    const texts = await Promise.all(this.files.map(readText));
    if (this.loaded?.texts !== texts.join('\0')) {
      const context = contextIn(this.files, texts, this.choices.context, this.warn);
      this.loaded = { texts: texts.join('\0'), context };
    }
    return this.loaded.context;
  }
}

/** Where kubectl looks. The files need not exist. */
export function kubeconfigPaths(file: string | undefined): string[] {
  if (file) return [file];
  return (process.env.KUBECONFIG || join(homedir(), '.kube', 'config')).split(delimiter).filter(Boolean);
}

function findFiles(file: string | undefined): string[] {
  if (file) return [file];
  const listed = kubeconfigPaths(file);
  const files = listed.filter((path) => existsSync(path));
  if (files.length === 0 && !inCluster())
    throw new Error(`no kubeconfig was found at ${listed.join(delimiter)}`);
  return files;
}

function inCluster(): boolean {
  return Boolean(process.env.KUBERNETES_SERVICE_HOST) && existsSync(join(SERVICE_ACCOUNT, 'token'));
}

function serviceAccount(warn: Warn): Context {
  const { KUBERNETES_SERVICE_HOST: host = '', KUBERNETES_SERVICE_PORT: port = '443' } = process.env;
  const section = (fields: object): Section => new Section(fields, 'the service account', '', warn);
  return {
    cluster: section({
      server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
      'certificate-authority': join(SERVICE_ACCOUNT, 'ca.crt'),
    }),
    user: section({ tokenFile: join(SERVICE_ACCOUNT, 'token') }),
    namespace: undefined,
  };
}
