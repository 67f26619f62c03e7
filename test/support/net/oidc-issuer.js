import { once } from 'node:events';
import { createServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { certificate } from './certificates.js';

const part = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
export const jwt = (claims) => `${part({ alg: 'RS256' })}.${part(claims)}.c2ln`;

/**
 * An OIDC issuer whose refresh tokens work once: `refresh-0`, then `refresh-1`, and so on.
 * It takes the client's secret only in `secretIn`, which is `header`, `body` or `nowhere`.
 */
export async function startIssuer({ secretIn = 'header', lifetimeSeconds = 600, rotates = true } = {}) {
  const ca = certificate('ca');
  const idTokens = [];
  const grant = (form, authorization = '') => {
    const isClient = {
      header: authorization === `Basic ${btoa('cli:hush')}`,
      body: form.get('client_secret') === 'hush',
      nowhere: form.get('client_id') === 'cli',
    };
    if (!isClient[secretIn]) return [401, { error: 'invalid_client' }];
    if (form.get('refresh_token') !== `refresh-${rotates ? idTokens.length : 0}`)
      return [400, { error: 'invalid_grant' }];
    const iat = Math.floor(Date.now() / 1000);
    const id_token = jwt({
      iss: url,
      aud: 'cli',
      sub: 'dev',
      jti: `${idTokens.length}`,
      iat,
      exp: iat + lifetimeSeconds,
    });
    idTokens.push(id_token);
    const refresh_token = rotates ? `refresh-${idTokens.length}` : undefined;
    return [200, { token_type: 'Bearer', access_token: 'unused', id_token, refresh_token }];
  };
  const server = createServer(
    certificate('issuer', { issuer: ca, names: ['127.0.0.1'] }),
    async (request, response) => {
      const [status, body] =
        request.url === '/token'
          ? grant(new URLSearchParams(await text(request)), request.headers.authorization)
          : [200, { issuer: url, token_endpoint: `${url}/token` }];
      response.writeHead(status, { 'Content-Type': 'application/json' }).end(JSON.stringify(body));
    },
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `https://127.0.0.1:${server.address().port}`;
  return {
    idTokens,
    /** A kubeconfig's user, whose ID token has expired. */
    user: (config) => ({
      'auth-provider': {
        name: 'oidc',
        config: {
          'idp-issuer-url': url,
          'idp-certificate-authority-data': btoa(ca.cert),
          'client-id': 'cli',
          'client-secret': secretIn === 'nowhere' ? undefined : 'hush',
          'id-token': jwt({ exp: 1 }),
          'refresh-token': 'refresh-0',
          ...config,
        },
      },
    }),
    stop: () => server.close().closeAllConnections(),
  };
}
