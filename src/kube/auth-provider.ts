import { field, jsonIn, textAt } from '../contract/dot-path.js';
import { clock } from '../support/clock.js';
import { readToken } from '../support/documents.js';
import type { Credential, Plugin, PluginCache } from './plugin.js';
import type { Section } from './section.js';

const REPLACEMENTS: Readonly<Record<string, string>> = {
  gcp: 'gcloud container clusters get-credentials CLUSTER',
  azure: 'kubelogin convert-kubeconfig',
};

/** The credential of a user's `auth-provider`, which is what came before exec plugins. */
export async function providerCredential(provider: Section, plugins: PluginCache): Promise<Credential> {
  const name = provider.text('name') ?? '';
  const config = provider.section('config');
  if (name === 'oidc') return { token: idToken(config) };
  if (name === 'gcp' || name === 'azure') {
    const token = config.text('access-token');
    const expiresAt = Date.parse(config.text('expiry') ?? '') || Number(config.text('expires-on')) * 1000;
    if (token && !(expiresAt <= clock.wallTime())) return { token };
    if (config.text('cmd-path')) return plugins.get(tokenCommand(config));
    throw config.error('access-token', `is missing or has expired; run "${REPLACEMENTS[name]}"`);
  }
  const tokenFile = config.text('tokenFile');
  if (tokenFile) return { token: await readToken(tokenFile) };
  provider.warn('name', `is "${name}", which is not supported and is ignored; use an exec plugin`);
  return {};
}

/** Renewing it is left to kubectl: a refresh token may work only once, so its successor must be saved in the file. */
function idToken(config: Section): string {
  const token = config.text('id-token');
  const claims = jsonIn(Buffer.from(token?.split('.')[1] ?? '', 'base64url').toString());
  if (token && !(Number(field(claims, 'exp')) * 1000 <= clock.wallTime())) return token;
  const remedy = config.text('refresh-token')
    ? 'run "kubectl auth whoami" with this kubeconfig and context, which renews it'
    : 'sign in again';
  throw config.error('id-token', `${token ? 'has expired' : 'is missing'}; ${remedy}`);
}

/** `cmd-args` is a shell's command line, and the keys are paths such as `{.credential.access_token}`. */
function tokenCommand(config: Section): Plugin {
  const at = (output: unknown, key: string): string | undefined =>
    textAt(output, config.text(key)?.replace(/^\{\.?|\}$/g, '') ?? '');
  return {
    command: 'sh',
    args: ['-c', `exec "$0" ${config.text('cmd-args') ?? ''}`, config.text('cmd-path') ?? ''],
    env: {},
    mayUseStdin: false,
    credentialIn(output) {
      const token = at(output, 'token-key');
      if (!token) throw config.error('token-key', 'finds no token in what cmd-path printed');
      return { token, expiresAt: Date.parse(at(output, 'expiry-key') ?? '') };
    },
  };
}
