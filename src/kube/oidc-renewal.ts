import { OpenIDConnectAuth } from '@kubernetes/client-node/dist/oidc_auth.js';
import * as openid from 'openid-client';
import { Agent, fetch } from 'undici';
import { trusting } from '../contract/api-access.js';
import { field, textAt } from '../contract/dot-path.js';
import { messageOf } from '../contract/refusal.js';
import { connector } from '../support/connector.js';
import { readPem } from './pem.js';
import type { Section } from './section.js';
import { checkCanSaveTokens, saveTokens } from './write-kubeconfig.js';

const TIMEOUT_SECONDS = 10;
const MAX_ANSWER_BYTES = 1024 * 1024;

type ProxyFor = (server: URL) => URL | undefined;

/** Gives a new ID token. A refresh token may work only once, so both are saved in the kubeconfig, as by kubectl. */
export async function renewIdToken(config: Section, name: string, proxyFor: ProxyFor): Promise<string> {
  const settings: Record<string, string | undefined> = Object.fromEntries(
    config.keys().map((key) => [key, config.text(key)]),
  );
  // client-node renews nothing without an ID token, and throws on one that is malformed.
  settings['id-token'] = 'expired';
  try {
    checkCanSaveTokens(config.file, name);
  } catch (error) {
    throw config.error('id-token', `has expired, and a new one could not be saved: ${messageOf(error)}`);
  }

  // client-node's own client sends no client secret, knows no CA or proxy, and in 1.4 fails on every issuer.
  const client = await issuerClient(config, proxyFor);
  await new OpenIDConnectAuth()
    .applyAuthentication({ name, authProvider: { name: 'oidc', config: settings } }, { headers: {} }, client)
    .catch((error: unknown) => {
      // Only a code: the message of a cause can quote the answer, which holds tokens.
      const code = textAt(error, 'error') ?? textAt(error, 'cause.code');
      throw config.error('id-token', `could not be renewed: ${messageOf(error)}${code ? ` (${code})` : ''}`);
    });

  const { 'id-token': idToken, 'refresh-token': refreshToken } = settings;
  try {
    saveTokens(config.file, name, { 'id-token': idToken, 'refresh-token': refreshToken });
  } catch (error) {
    config.warn(
      'id-token',
      `was renewed but not saved, so you may have to sign in again: ${messageOf(error)}`,
    );
  }
  if (!idToken) throw config.error('id-token', 'could not be renewed: the issuer gave none; sign in again');
  return idToken;
}

async function issuerClient(config: Section, proxyFor: ProxyFor): Promise<object> {
  const issuer = URL.parse(config.text('idp-issuer-url') ?? '');
  if (issuer?.protocol !== 'https:')
    throw config.error('idp-issuer-url', 'must be a URL that starts with https://');
  const tls = trusting(await readPem(config, 'idp-certificate-authority', 'certificate'));
  const send = (url: string, options: object): Promise<unknown> => {
    const connect = connector(tls, proxyFor(new URL(url)), TIMEOUT_SECONDS * 1000);
    return fetch(url, {
      ...options,
      dispatcher: new Agent({ connect, maxResponseSize: MAX_ANSWER_BYTES, pipelining: 0 }),
    });
  };
  const options = { [openid.customFetch]: send as openid.CustomFetch, timeout: TIMEOUT_SECONDS };
  const grant = async (token: string, login: openid.ClientAuth): Promise<object> =>
    openid.refreshTokenGrant(
      await openid.discovery(issuer, config.text('client-id') ?? '', {}, login, options),
      token,
    );

  const secret = config.text('client-secret');
  return {
    refresh(token: string) {
      if (!secret) return grant(token, openid.None());
      // Issuers differ in where they take the secret, so kubectl tries both places.
      return grant(token, openid.ClientSecretBasic(secret)).catch((error: unknown) => {
        const isRefused = [400, 401].includes(Number(field(error, 'status')));
        if (!isRefused || field(error, 'error') === 'invalid_grant') throw error;
        return grant(token, openid.ClientSecretPost(secret));
      });
    },
  };
}
