// What the peers with checks know, and the proof that a proxy does Sluice's job.
import assert from 'node:assert/strict';
import { controlToken } from '../test/support/gateway/manifests.js';
import { send } from '../test/support/net/http.js';
import { callOf } from './payloads.js';

/** The one caller, and the one instance that it may reach. */
export const GRANT = {
  token: callOf(0).token,
  user: 'caller-0',
  instance: 'app-0',
  secret: controlToken('app-0'),
};

/** Sluice's defaults for the calls that are open at once. */
export const LIMITS = { perCaller: 1000, perInstance: 2000 };

export async function proveChecks(name, url, ca) {
  const { path, token } = callOf(0, 'api/head');
  const statusOf = async (path, token) => (await send(url, path, { token, ca })).status;
  const forged = { 'X-Sandbox-Control-Token': 'forged', 'X-Forwarded-For': 'forged' };
  // The good call comes first, so that a cache has an answer that it must not give to the others.
  const { text, headers } = await send(url, path, { token, ca, headers: forged });
  const lines = text.toLowerCase().split('\r\n');
  const wanted = [
    `x-sandbox-control-token: ${GRANT.secret}`,
    `x-request-id: ${headers['x-request-id']}`,
    'x-forwarded-for: 127.0.0.1',
    `x-forwarded-host: ${new URL(url).host}`,
    `x-forwarded-proto: ${ca ? 'https' : 'http'}`,
    `x-forwarded-prefix: ${callOf(0, 'api').path}`,
  ];
  for (const line of wanted) assert(lines.includes(line), `${name} did not send the backend "${line}"`);
  assert(!text.includes(token), `${name} sent the backend the caller's token`);
  assert(!text.includes('forged'), `${name} sent the backend a forged header`);
  assert((await statusOf(path, 'a-bad-token')) === 401, `${name} did not refuse a bad token`);
  assert((await statusOf(path)) === 401, `${name} did not refuse a call with no token`);
  const other = callOf(1, 'api/head').path;
  assert((await statusOf(other, token)) === 403, `${name} did not refuse another caller's instance`);
}
