import { messageOf } from '../contract/refusal.js';
import { isSafeForTokens, isSluiceToken } from '../protocol/tokens.js';
import { readToken } from '../support/documents.js';
import type { Cluster } from './cluster.js';
import type { Context } from './context.js';
import type { Credential, CredentialCache } from './credential-cache.js';
import { execProvider } from './exec.js';
import { IMPERSONATION_FIELDS } from './impersonation.js';
import { oidcCredential } from './oidc.js';
import { isKeyPair, readPem } from './pem.js';
import type { Section } from './section.js';

const CREDENTIAL_FIELDS = [
  'client-certificate',
  'client-certificate-data',
  'client-key',
  'client-key-data',
  'token',
  'tokenFile',
  'username',
  'password',
  'auth-provider',
  'exec',
];

const REMOVED_PROVIDERS = new Map([
  ['gcp', 'run "gcloud container clusters get-credentials CLUSTER"'],
  ['azure', 'run "kubelogin convert-kubeconfig"'],
]);

interface Login {
  readonly authorization?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
}

interface LoginOptions {
  /** Replaces the user's credential. */
  readonly token: string | undefined;
  readonly isAttended: boolean;
  readonly cache: CredentialCache;
  proxyFor(server: URL): URL | undefined;
}

/** How a user proves who they are. As in kubectl, what is written in the file wins over a plugin. */
export async function loginOf(context: Context, cluster: Cluster, options: LoginOptions): Promise<Login> {
  const { user } = context;
  user.warnOfFieldsOtherThan([...CREDENTIAL_FIELDS, ...IMPERSONATION_FIELDS, 'extensions']);
  for (const key of ['token', 'tokenFile'])
    for (const other of ['username', 'password']) user.refuseBoth(key, other);
  user.refuseBoth('exec', 'auth-provider');
  const pair = await writtenPair(user);
  const plugin = user.has('exec') && execProvider(user.section('exec'), cluster, options.isAttended);

  if (cluster.url.protocol === 'http:') {
    // `sluice token` prints such a kubeconfig for a gateway on loopback.
    const token = options.token ?? user.text('token') ?? '';
    if (isSluiceToken(token) && isSafeForTokens(cluster.url)) return { authorization: `Bearer ${token}` };
    if (options.token || CREDENTIAL_FIELDS.some((key) => user.has(key)))
      context.cluster.warn('server', 'is plain HTTP, so the credential is not sent');
    return {};
  }
  if (user.has('auth-provider')) checkIsOidc(user.section('auth-provider'));
  if (options.token) return { authorization: `Bearer ${options.token}` };

  const [username, password = ''] = [user.text('username'), user.text('password')];
  if (username)
    return { ...pair, authorization: `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}` };

  let credential: Credential = { token: await writtenToken(user) };
  if (!credential.token && plugin && !pair) credential = await options.cache.get(plugin);
  if (!credential.token && user.has('auth-provider'))
    credential = await oidcCredential(context, options.cache, options.proxyFor);
  const { token, cert, key } = credential;
  if (token && !/^[ -~]+$/.test(token)) throw user.error('token', 'must be one line of printable ASCII');
  return { authorization: token && `Bearer ${token}`, cert, key, ...pair };
}

function checkIsOidc(provider: Section): void {
  const name = provider.text('name') ?? '';
  if (name === 'oidc') return;
  const remedy = REMOVED_PROVIDERS.get(name) ?? 'use an exec plugin';
  throw provider.error('name', `is "${name}", but the only provider is "oidc"; ${remedy}`);
}

async function writtenToken(user: Section): Promise<string | undefined> {
  const [token, file] = [user.text('token')?.trim() || undefined, user.path('tokenFile')];
  if (!file) return token;
  return readToken(file).catch((error: unknown) => {
    if (token) return token;
    throw user.error('tokenFile', `names ${messageOf(error)}`);
  });
}

async function writtenPair(user: Section): Promise<Login | undefined> {
  const cert = await readPem(user, 'client-certificate', 'certificate');
  if (!cert) return undefined;
  const key = await readPem(user, 'client-key', 'private key');
  if (!key) throw user.error('client-certificate', 'needs a client-key');
  if (!isKeyPair(cert, key)) throw user.error('client-key', 'does not belong to the client-certificate');
  return { cert, key };
}
