import { field, jsonIn } from '../contract/dot-path.js';
import { clock } from '../support/clock.js';
import type { Context } from './context.js';
import type { Credential, CredentialCache } from './credential-cache.js';

/** The ID token of the `oidc` auth provider, renewed if it has expired. */
export async function oidcCredential(
  { user, userName = '' }: Context,
  cache: CredentialCache,
  proxyFor: (server: URL) => URL | undefined,
): Promise<Credential> {
  const config = user.section('auth-provider').section('config');
  for (const key of ['idp-issuer-url', 'client-id'])
    if (!config.text(key)) throw config.error(key, 'is missing');
  const written = withExpiry(config.text('id-token'));
  if (written.expiresAt > clock.wallTime()) return written;
  if (!config.text('refresh-token'))
    throw config.error('id-token', 'is missing or has expired, and there is no refresh-token; sign in again');
  return cache.get({
    id: JSON.stringify(config.value),
    async fetch() {
      const { renewIdToken } = await import('./oidc-renewal.js');
      return withExpiry(await renewIdToken(config, userName, proxyFor));
    },
  });
}

function withExpiry(token: string | undefined): Credential & { expiresAt: number } {
  const claims = jsonIn(Buffer.from(token?.split('.')[1] ?? '', 'base64url').toString());
  return { token, expiresAt: Number(field(claims, 'exp')) * 1000 };
}
