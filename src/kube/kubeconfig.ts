import { existsSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { type ApiServerAccess, basePath } from '../contract/api-access.js';
import { sha256 } from '../contract/caller.js';
import { messageOf } from '../contract/refusal.js';
import { readText } from '../support/documents.js';
import { readCluster } from './cluster.js';
import { type Context, contextIn } from './context.js';
import { CredentialCache } from './credential-cache.js';
import { impersonationHeaders } from './impersonation.js';
import { type OriginalContext, originalOf } from './original-context.js';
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

export interface KubeconfigAccess extends ApiServerAccess, Pick<Context, 'namespace'> {
  /** The proxy for another address of the same cluster. */
  proxyFor(server: URL): URL | undefined;
}

/** A context, and where to find it again. */
export interface SigningContext extends Context {
  readonly original: OriginalContext;
}

/** A kubeconfig that is read again on each use, so that its credential is followed as it rotates. */
export class Kubeconfig {
  private readonly loaded: Partial<Record<'chosen' | 'original', { source: string; context: Context }>> = {};
  private readonly cache = new CredentialCache();
  private readonly warned = new Set<string>();

  /** With no files, it is the Pod's service account. */
  private constructor(
    private readonly role: 'client' | 'gateway',
    private readonly files: readonly string[],
    private readonly choices: Choices,
    private readonly onWarning: Warn,
    private readonly original?: OriginalContext,
  ) {}

  static forClient(choices: Choices, onWarning: Warn): Kubeconfig {
    return new Kubeconfig('client', findFiles(choices.kubeconfig), choices, onWarning);
  }

  static forPlugin(original: OriginalContext, onWarning: Warn): Kubeconfig {
    return new Kubeconfig('client', [], {}, onWarning, original);
  }

  static forGateway(file: string | undefined, onWarning: Warn): Kubeconfig {
    return new Kubeconfig('gateway', !file && inCluster() ? [] : findFiles(file), {}, onWarning);
  }

  async access(): Promise<KubeconfigAccess> {
    const context = await this.context();
    const cluster = await readCluster(context.cluster);
    const { workspace } = context.original;
    const url = new URL(cluster.url);
    if (workspace) url.pathname = basePath(url, encodeURIComponent(workspace));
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
      proxyFor: (server) => cluster.proxy ?? proxyFor(server),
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

  /** In place of a context whose user is Sluice's own plugin, it is the context that the plugin would use. */
  async context(): Promise<SigningContext> {
    if (this.original) return this.follow(this.original);
    const chosen = await this.read('chosen', this.files, this.choices.context);
    const original = this.role === 'client' && !this.choices.token ? originalOf(chosen.user) : undefined;
    if (!original) {
      const files = this.files.map((file) => resolve(file));
      return { ...chosen, original: { files, context: chosen.name, workspace: undefined } };
    }
    if (chosen.user.has('as'))
      throw chosen.user.error('as', 'has no effect here; set it in the original context');
    return { ...(await this.follow(original)), namespace: chosen.namespace };
  }

  private async follow(original: OriginalContext): Promise<SigningContext> {
    const fail = (problem: string): never => {
      throw new Error(
        `the context that signs you in ${problem}; run \`sluice kubeconfig\` again, with a context of the API server`,
      );
    };
    // As in KUBECONFIG, some of the files may be gone.
    const present = original.files.filter((file) => existsSync(file));
    const context = await this.read(
      'original',
      present.length > 0 ? present : original.files,
      original.context,
    ).catch((error: unknown) => fail(`cannot be used: ${messageOf(error)}`));
    if (originalOf(context.user)) fail(`("${context.name}") is itself for the direct route`);
    return { ...context, original };
  }

  private async read(
    slot: 'chosen' | 'original',
    files: readonly string[],
    name: string | undefined,
  ): Promise<Context> {
    if (files.length === 0) return serviceAccount(this.warn);
    const texts = await Promise.all(files.map(readText));
    const source = [name, ...files, ...texts].join('\0');
    const last = this.loaded[slot];
    const context = last?.source === source ? last.context : contextIn(files, texts, name, this.warn);
    this.loaded[slot] = { source, context };
    return context;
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
