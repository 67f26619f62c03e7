import { isSluiceToken, TOKEN_REQUESTS, type TokenStatus } from '../protocol/tokens.js';
import type { InstanceRef, RestClient } from './rest-client.js';
import { ask } from './send.js';
import { apiPathOf, explainNoTokens, requestToken, TIMEOUT_MS } from './token-request.js';

export interface TokenOptions {
  /** The only verbs that it may call. Default: all. */
  readonly verbs?: readonly string[] | undefined;
  /** Default: 300, or the gateway's `identitySeconds` if that is less. */
  readonly expirationSeconds?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

/**
 * A token for one object, and the namespace that the object turned out to have.
 * It may replace the `Authorization` of an access whose route is `direct`, and of no other.
 */
export async function createToken(
  gateway: RestClient,
  ref: InstanceRef,
  { verbs, expirationSeconds, signal }: TokenOptions = {},
): Promise<{ status: TokenStatus; namespace: string | undefined }> {
  // With no name, the gateway would make a token for everything.
  if (!ref.name) throw new Error('a token needs the name of an object');
  if (ref.component || ref.container || ref.replica)
    throw new Error('a token is for a whole object, so it takes no component, container or replica');
  return gateway.asCaller(ref, async (access, { resource = 'instances', namespace, name }) => {
    const spec = { resource, namespace, name, verbs, expirationSeconds };
    return { status: await requestToken(access, gateway.workspace, spec, TIMEOUT_MS, signal), namespace };
  });
}

export async function revokeToken(gateway: RestClient, id: string, signal?: AbortSignal): Promise<void> {
  // The id goes into a URL, which an API server would log.
  if (isSluiceToken(id.trim())) throw new Error("that is a token; give the token's id");
  if (!/^[\w-]+$/.test(id)) throw new Error('that is not the id of a token');
  await gateway.asCaller({ name: '' }, (access) =>
    ask(
      access,
      `${apiPathOf(access, gateway.workspace)}/${TOKEN_REQUESTS}/${id}`,
      { method: 'DELETE', signal },
      TIMEOUT_MS,
    ).catch(explainNoTokens),
  );
}
