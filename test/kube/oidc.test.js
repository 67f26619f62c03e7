import { once } from 'node:events';
import { chmodSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:https';
import { delimiter } from 'node:path';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { Client } from '../../dist/index.js';
import { kubeconfigOf } from '../support/cluster/kubeconfig.js';
import { certificate } from '../support/net/certificates.js';
import { jwt, startIssuer } from '../support/net/oidc-issuer.js';
import { runSluice, scratch, write } from '../support/processes.js';

const ca = certificate('ca');
/** Stands for a gateway, and answers with the token that it got. */
const server = createServer(
  certificate('server', { issuer: ca, names: ['127.0.0.1'] }),
  (request, response) =>
    response.end(
      JSON.stringify({
        token: request.headers.authorization.slice('Bearer '.length),
        verbs: {},
        components: {},
      }),
    ),
);
beforeAll(() => once(server.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => server.close().closeAllConnections());

async function setUp({ config, format = stringify, name = 'config', ...options } = {}) {
  const issuer = await startIssuer(options);
  onTestFinished(issuer.stop);
  const cluster = {
    server: `https://127.0.0.1:${server.address().port}`,
    'certificate-authority-data': btoa(ca.cert),
  };
  const file = write(scratch(), name, format(kubeconfigOf(cluster, issuer.user(config))));
  const client = new Client({ kubeconfig: file });
  const text = () => readFileSync(file, 'utf8');
  return {
    issuer,
    file,
    text,
    tokenSent: async () => (await client.describe({ name: 'any' })).token,
    saved: () => parse(text()).users[0].user['auth-provider'].config,
  };
}

test('a token is used while it lasts', async () => {
  const { tokenSent } = await setUp({ config: { 'id-token': jwt({ exp: 4e9 }) } });
  expect(await tokenSent()).toBe(jwt({ exp: 4e9 }));
});

test.each(['header', 'body', 'nowhere'])(
  'an expired token is renewed by an issuer whose place for the secret is: %s',
  async (secretIn) => {
    const { tokenSent, issuer } = await setUp({ secretIn });
    expect([await tokenSent()]).toEqual(issuer.idTokens);
  },
);

test('a refresh token alone is enough', async () => {
  const { tokenSent, issuer } = await setUp({ config: { 'id-token': undefined } });
  expect([await tokenSent()]).toEqual(issuer.idTokens);
});

test('calls at the same time share one renewal', async () => {
  const { tokenSent, issuer } = await setUp();
  expect([...new Set(await Promise.all([tokenSent(), tokenSent(), tokenSent()]))]).toEqual(issuer.idTokens);
});

test('the command saves both new tokens, in the file that has the user', async () => {
  const { file, issuer, saved } = await setUp();
  const KUBECONFIG = [write(scratch(), 'first', { kind: 'Config' }), file].join(delimiter);
  expect(await runSluice(['describe', 'any', '-o', 'json'], { env: { KUBECONFIG } })).toMatchObject({
    code: 0,
    stderr: '',
  });
  expect(saved()).toMatchObject({ 'id-token': issuer.idTokens[0], 'refresh-token': 'refresh-1' });
});

test('a refresh token that the issuer does not replace is kept', async () => {
  const { tokenSent, saved } = await setUp({ rotates: false });
  await tokenSent();
  expect(saved()['refresh-token']).toBe('refresh-0');
});

test('saving changes only the tokens in a file as kubectl writes it, and keeps its comments', async () => {
  const format = (config) => `# mine\n${stringify(config, { indentSeq: false, lineWidth: 0 })}`;
  const { tokenSent, text } = await setUp({ format });
  const before = text();
  const token = await tokenSent();
  expect(text()).toBe(before.replace(jwt({ exp: 1 }), token).replace('refresh-0', 'refresh-1'));
});

test('saving keeps JSON as JSON', async () => {
  const { tokenSent, text } = await setUp({ format: JSON.stringify, config: { 'id-token': undefined } });
  const token = await tokenSent();
  expect(JSON.parse(text()).users[0].user['auth-provider'].config['id-token']).toBe(token);
});

test('saving keeps the file’s mode', async () => {
  const { tokenSent, file } = await setUp();
  chmodSync(file, 0o640);
  await tokenSent();
  expect(statSync(file).mode & 0o777).toBe(0o640);
});

test('the refresh token is not spent if its successor could not be saved', async () => {
  const { tokenSent, file, issuer } = await setUp();
  write('/', `${file}.lock`, '');
  await expect(tokenSent()).rejects.toThrow(/a new one could not be saved: .*config.lock/);
  expect(issuer.idTokens).toEqual([]);
});

test.each([
  ['a spent refresh token', { 'refresh-token': 'spent' }, /could not be renewed: [^:]*\(invalid_grant\)$/],
  ['a wrong secret', { 'client-secret': 'wrong' }, /could not be renewed: [^:]*\(invalid_client\)$/],
  [
    'an issuer that is not trusted',
    { 'idp-certificate-authority-data': btoa(certificate('other').cert) },
    /could not be renewed: .*UNABLE_TO_GET_ISSUER/,
  ],
  ['an issuer with no TLS', { 'idp-issuer-url': 'http://127.0.0.1:1' }, /idp-issuer-url must be .* https:/],
  ['no refresh token', { 'refresh-token': undefined }, /no refresh-token; sign in again/],
  ['no client-id', { 'client-id': undefined }, /client-id is missing/],
])('the message for %s names the cause, and the file stays', async (_, config, cause) => {
  const { tokenSent, text } = await setUp({ config });
  const before = text();
  await expect(tokenSent()).rejects.toThrow(cause);
  expect(text()).toBe(before);
});
