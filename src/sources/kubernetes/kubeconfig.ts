import { existsSync } from 'node:fs';
import type { RequestOptions } from 'node:https';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node';
import type { ApiServerAccess } from '../../contract/api-access.js';
import { sha256 } from '../../contract/caller.js';
import { listAt, textAt } from '../../contract/dot-path.js';
import { messageOf } from '../../contract/refusal.js';
import { parseDocuments, readText, readToken } from '../../support/documents.js';

const SERVICE_ACCOUNT_TOKEN = '/var/run/secrets/kubernetes.io/serviceaccount/token';

interface Loaded {
  readonly texts: string;
  readonly config: KubeConfig;
  /** By user. The library ignores a kubeconfig's `tokenFile`, and keeps a service account's for a minute. */
  readonly tokenFiles: ReadonlyMap<string, string | undefined>;
}

/** A kubeconfig that is read again on each use, so that its credential is followed as it rotates. */
export class Kubeconfig {
  private loaded: Loaded | undefined;

  /** With no files, it is the Pod's service account. */
  private constructor(
    private readonly files: readonly string[],
    private readonly context?: string,
  ) {}

  static asKubectlFindsIt(file?: string, context?: string): Kubeconfig {
    if (file) return new Kubeconfig([file], context);
    const listed = process.env.KUBECONFIG || join(homedir(), '.kube', 'config');
    const files = listed.split(delimiter).filter((path) => existsSync(path));
    if (files.length === 0 && !inCluster()) throw new Error(`no kubeconfig was found at ${listed}`);
    return new Kubeconfig(files, context);
  }

  static forGateway(file?: string): Kubeconfig {
    return !file && inCluster() ? new Kubeconfig([]) : Kubeconfig.asKubectlFindsIt(file);
  }

  async access(): Promise<ApiServerAccess> {
    const { config, tokenFiles } = await this.load();
    const cluster = config.getCurrentCluster();
    if (!cluster) throw this.error(`context "${config.currentContext}" is missing, or names no cluster`);
    if (cluster.proxyUrl) throw this.error('proxy-url is not supported');

    // The library applies a cluster's CA only where the context also has a user.
    if (!config.getCurrentUser())
      config.addUser({ name: config.getContextObject(config.currentContext)?.user ?? '' });
    const options: RequestOptions = {};
    await config.applyToHTTPSOptions(options).catch((error: unknown) => {
      throw this.error(messageOf(error));
    });
    const headers = { ...options.headers } as Record<string, string>;
    const tokenFile = tokenFiles.get(config.getCurrentUser()?.name ?? '');
    if (tokenFile) headers.Authorization = `Bearer ${await readToken(tokenFile)}`;

    const { ca, cert, key, servername, rejectUnauthorized = true } = options;
    const tls = { ca, cert, key, servername, rejectUnauthorized };
    return {
      url: new URL(cluster.server),
      tls,
      headers,
      key: sha256([cluster.server, ...Object.values(tls)].join()),
    };
  }

  private async load(): Promise<Loaded> {
    const texts = await Promise.all(this.files.map(readText));
    // An unchanged file keeps its KubeConfig, which holds the token that an exec plugin gave.
    if (this.loaded?.texts !== texts.join()) {
      this.loaded = { texts: texts.join(), ...(texts.length > 0 ? this.merge(texts) : serviceAccount()) };
    }
    return this.loaded;
  }

  /** As in kubectl, the first file to define a name wins. */
  private merge(texts: readonly string[]): Omit<Loaded, 'texts'> {
    const tokenFiles = new Map<string, string | undefined>();
    const parts = this.files.map((file, index) => {
      const [document = {}] = parseDocuments(texts[index] ?? '', file);
      for (const user of listAt(document, 'users')) {
        const name = textAt(user, 'name') ?? '';
        const tokenFile = textAt(user, 'user.tokenFile');
        if (!tokenFiles.has(name)) tokenFiles.set(name, tokenFile && resolve(dirname(file), tokenFile));
      }
      const part = new KubeConfig();
      part.loadFromString(JSON.stringify(document));
      part.makePathsAbsolute(resolve(dirname(file)));
      return part;
    });
    const config = new KubeConfig();
    config.loadFromOptions({
      clusters: parts.flatMap((part) => part.clusters),
      users: parts.flatMap((part) => part.users),
      contexts: parts.flatMap((part) => part.contexts),
      currentContext: this.context ?? parts.find((part) => part.currentContext)?.currentContext ?? '',
    });
    return { config, tokenFiles };
  }

  private error(problem: string): Error {
    return new Error(`${this.files.join(', ') || 'the service account'}: ${problem}`);
  }
}

function inCluster(): boolean {
  return Boolean(process.env.KUBERNETES_SERVICE_HOST) && existsSync(SERVICE_ACCOUNT_TOKEN);
}

function serviceAccount(): Omit<Loaded, 'texts'> {
  const config = new KubeConfig();
  config.loadFromCluster();
  return { config, tokenFiles: new Map(config.users.map((user) => [user.name, SERVICE_ACCOUNT_TOKEN])) };
}
