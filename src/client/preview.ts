import { API_GROUP, API_VERSION } from '../contract/address.js';
import { SluiceError } from './errors.js';
import { type InstanceRef, postOf, type RestClient } from './rest-client.js';

export interface PreviewLinkOptions {
  /** May be left out where only one verb can be previewed. */
  readonly verb?: string | undefined;
  /** Where in the app the link leads. Default: `/`. */
  readonly path?: string | undefined;
  /** In place of `path`: a whole URL on the instance's preview origin, as a portal gets it in `rd`. */
  readonly url?: string | undefined;
  /** Makes a share link, which anyone may use for this long with the caller's rights. */
  readonly shareSeconds?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface PreviewLink {
  /** Signs in whoever opens it, so keep it as you would a password. */
  readonly url: string;
  readonly origin: string;
  /** When `url` stops opening. */
  readonly expirationTimestamp: string;
}

export async function createPreviewLink(
  gateway: RestClient,
  ref: InstanceRef,
  { verb, path, url, shareSeconds, signal }: PreviewLinkOptions,
): Promise<PreviewLink> {
  const { resource = 'instances', name, component, replica } = ref;
  if (replica !== undefined) throw new Error('a preview link cannot choose a replica');
  const spec = { resource, name, component, verb, path, url, shareSeconds };
  const request = { apiVersion: `${API_GROUP}/${API_VERSION}`, kind: 'PreviewLink', spec };
  const options = { ...postOf(request), signal };
  const answer = await gateway.collection<{ status?: PreviewLink } | null>(ref, 'previewlinks', options);

  // The URL goes to a browser's opener, which would also run a file or another program's scheme.
  const link = URL.parse(answer?.status?.url ?? '');
  if (!answer?.status || (link?.protocol !== 'http:' && link?.protocol !== 'https:'))
    throw new SluiceError('the answer holds no http or https link');
  return { url: link.href, origin: link.origin, expirationTimestamp: answer.status.expirationTimestamp };
}
