import type { Config } from '../../config/load.js';
import { API_GROUP, API_VERSION } from '../../contract/address.js';
import { type Catalog, locate, type ObjectRef } from '../../contract/object-ref.js';
import { previewableVerbs, type VerbAddress } from '../../contract/preview.js';
import { Refusal } from '../../contract/refusal.js';
import { type LinkSpec, landingPath, OPEN_PATH, parseLinkSpec, TICKET_SECONDS } from '../../preview/links.js';
import type { PreviewOrigins } from '../../preview/origins.js';
import type { Previews } from '../../preview/previews.js';
import { readWholeBody } from '../../relay/request-body.js';
import { clock } from '../../support/clock.js';
import type { Handler } from './handler.js';

const MAX_BODY_BYTES = 16 * 1024;

/** Answers a POST to `previewlinks` with a URL that holds a ticket. */
export function previewLinkHandler({ catalog, limits }: Config, previews: Previews): Handler<'previewLink'> {
  const { origins, sessions, settings } = previews;
  return {
    classify(call) {
      call.type = 'preview';
    },
    async serve(call, { workspace, namespace, allow }) {
      const left = new AbortController();
      call.upstream = { release: () => left.abort() };
      const body = await readWholeBody(call, MAX_BODY_BYTES, limits.headSeconds * 1000, left.signal);
      const spec = parseLinkSpec(body, settings.maxShareSeconds);
      const { name, component, verb, resource = defaultResource(catalog, namespace), shareSeconds } = spec;
      const named = { workspace, namespace, resource, name, component, verb };
      call.address = { ...named, prefix: '', tail: '', query: '', componentInQuery: false };
      const ref = locate(call.address, catalog);

      const isShared = Boolean(shareSeconds);
      const allowed = await allow({ ref, isShared, narrow: (verbs) => meantBy(spec, verbs, ref, origins) });
      if (!call.isOpen) return;
      call.address = { ...call.address, ...allowed.verb };
      call.isShareLink = isShared;
      const origin = origins.of(ref, allowed.verb);
      // Kubernetes gives times in whole seconds.
      const expiresAt = (Math.round(clock.wallTime() / 1000) + (shareSeconds || TICKET_SECONDS)) * 1000;
      const ticket = sessions.sealTicket(origin, {
        identity: allowed.identity,
        address: { ...named, ...allowed.verb },
        terms: { ...allowed.generation, isShared, expiresAt },
        path: landingPath(spec, origin),
      });
      const status = {
        url: `${origin}${OPEN_PATH}?ticket=${ticket}`,
        origin,
        expirationTimestamp: new Date(expiresAt).toISOString().replace('.000', ''),
      };
      const link = { apiVersion: `${API_GROUP}/${API_VERSION}`, kind: 'PreviewLink', metadata: {} };
      call.respondJson(
        201,
        JSON.stringify({ ...link, spec: { ...spec, resource, ...allowed.verb }, status }),
      );
    },
  };
}

/** An Instance is in no namespace. In one, a kind need not be named if it alone has previews. */
function defaultResource({ kinds }: Catalog, namespace: string | undefined): string {
  if (namespace === undefined) return 'instances';
  const [only, other] = [...kinds.values()].filter(
    ({ namespaced, members, contract }) =>
      (namespaced || members) && contract && previewableVerbs(contract).length > 0,
  );
  if (!only || other) throw new Refusal(400, 'parse', 'spec.resource is required');
  return only.resource;
}

function meantBy(
  spec: LinkSpec,
  verbs: VerbAddress[],
  ref: ObjectRef,
  origins: PreviewOrigins,
): VerbAddress[] {
  const named = verbs.filter(
    ({ component, verb }) => (spec.component ?? component) === component && (spec.verb ?? verb) === verb,
  );
  if (named.length < 2) return named;
  if (spec.url !== undefined) {
    const { origin } = new URL(spec.url);
    const found = named.filter((verb) => origins.of(ref, verb) === origin);
    if (found.length === 0) throw new Refusal(400, 'parse', "the url is on none of this object's origins");
    return found;
  }
  // As in an address, a verb with no component is the instance's own.
  const own = named.filter(({ component }) => spec.verb !== undefined && component === undefined);
  return own.length > 0 ? own : named;
}
