import { send } from '../net/http.js';
import { keyFile } from './previews.js';

export const TOKEN_REQUESTS = '/apis/subresources.sluice.dev/v1alpha1/tokenrequests';

export const tokenSettings = (more) => ({ keyFiles: [keyFile()], ...more });

/** The answer, whatever it is. */
export function requestToken(world, spec = {}, { gateway = world.gateway, token = world.tokens.owner } = {}) {
  return send(gateway.url, TOKEN_REQUESTS, { method: 'POST', body: { spec }, token });
}

/** Gives its status. The world's search for leaks looks for it too. */
export async function makeToken(world, spec, options) {
  const answer = await requestToken(world, spec, options);
  if (answer.status !== 201) throw new Error(`no token: ${answer.text}`);
  world.tokens[answer.json.status.id] = answer.json.status.token;
  return answer.json.status;
}

export function revokeToken(world, id, { gateway = world.gateway, token = world.tokens.owner } = {}) {
  return send(gateway.url, `${TOKEN_REQUESTS}/${id}`, { method: 'DELETE', token });
}
