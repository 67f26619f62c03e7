import { API_GROUP, API_VERSION } from '../../contract/address.js';
import { type Caller, type Identity, userCaller } from '../../contract/caller.js';
import { type VerbAddress, verbName } from '../../contract/contract.js';
import { isLabel } from '../../contract/names.js';
import {
  type Catalog,
  locate,
  noSuchObject,
  type ObjectRef,
  workspaceOf,
} from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';
import { checkNotSluiceToken } from '../../contract/token-scope.js';
import type { Call } from '../../core/call/call.js';
import { type Entry, relaysNothing, showStatus } from '../../core/call/entry.js';
import type { Core } from '../../core/core.js';
import { findContract } from '../../core/decision/checks.js';
import type { DecisionContext } from '../../core/decision/context.js';
import { allow, authorizeRead } from '../../core/decision/decide.js';
import { readWholeBody } from '../../core/relay/request-body.js';
import { timestampOf } from '../../protocol/request-body.js';
import type { Source } from '../../sources/source.js';
import { clock } from '../../support/clock.js';
import { previewGrant } from './grant.js';
import { type LinkSpec, landingPath, OPEN_PATH, parseLinkSpec, TICKET_SECONDS } from './links.js';
import { NOTES, type Previews } from './previews.js';
import { type Generation, generationOf, notPreviewable, previewableVerbs } from './rules.js';
import { checkOwnMethod, OWN_PAGE } from './sign-in.js';

const LINKS_PATH =
  /^(?:\/clusters\/([^/]+))?\/apis\/subresources\.sluice\.dev\/v1alpha1(?:\/namespaces\/([^/]+))?\/previewlinks\/?(?:\?|$)/;
const MAX_BODY_BYTES = 16 * 1024;

/** Where an API client asks for a link to a preview. Only the body names the object, so the handler finishes the decision. */
export function linkEntry(core: Core, previews: Previews): Entry {
  return {
    matches: ({ target }) => LINKS_PATH.test(target),
    locate(call) {
      const [, named, namespace] = LINKS_PATH.exec(call.head.target) ?? [];
      if (namespace !== undefined && !isLabel(namespace))
        throw new Refusal(400, 'parse', 'the namespace in the address is not a valid Kubernetes name');
      const workspace = workspaceOf(named, core.config.catalog);
      call.workspace = workspace;
      return async (caller) => {
        checkOwnMethod(call.head, 'POST');
        checkNotSluiceToken(caller, 'make a link');
        await core.planner.checkToken(caller, workspace);
        return { ...OWN_PAGE, serve: () => makeLink(call, { caller, workspace, namespace }, core, previews) };
      };
    },
    authenticate: core.authenticate,
    headers: relaysNothing,
    showError: showStatus,
  };
}

/** Answers with a URL that holds a ticket. */
async function makeLink(
  call: Call,
  { caller, workspace, namespace }: { caller: Caller; workspace: string; namespace: string | undefined },
  core: Core,
  previews: Previews,
): Promise<void> {
  const { catalog, limits } = core.config;
  const { origins, sessions, settings } = previews;
  const body = await readWholeBody(call, MAX_BODY_BYTES, limits.headSeconds * 1000);
  const spec = parseLinkSpec(body, settings.maxShareSeconds);
  const { name, component, verb, resource = defaultResource(catalog, namespace), shareSeconds } = spec;
  const named = { workspace, namespace, resource, name, component, verb };
  call.address = { ...named, prefix: '', tail: '', query: '', componentInQuery: false };
  const ref = locate(call.address, catalog);

  const isShared = Boolean(shareSeconds);
  const allowed = await core.planner.read(caller, workspace, (context) =>
    allowLink({ caller, ref, spec }, context, core.source, previews),
  );
  const issuedAt = await previews.revocations.timeOfIssue(userCaller(allowed.identity));
  if (!call.isOpen) return;
  call.address = { ...call.address, ...allowed.verb };
  if (isShared) call.notes = NOTES.share;
  const origin = origins.of(ref, allowed.verb);
  // Kubernetes gives times in whole seconds.
  const expiresAt = (Math.round(clock.wallTime() / 1000) + (shareSeconds || TICKET_SECONDS)) * 1000;
  const ticket = sessions.sealTicket(origin, {
    identity: allowed.identity,
    address: { ...named, ...allowed.verb },
    terms: { ...allowed.generation, isShared, expiresAt },
    issuedAt,
    path: landingPath(spec, origin),
  });
  const status = {
    url: `${origin}${OPEN_PATH}?ticket=${ticket}`,
    origin,
    expirationTimestamp: timestampOf(expiresAt),
  };
  const link = { apiVersion: `${API_GROUP}/${API_VERSION}`, kind: 'PreviewLink', metadata: {} };
  call.respondJson(201, JSON.stringify({ ...link, spec: { ...spec, resource, ...allowed.verb }, status }));
}

/** A link is for a caller who may GET the verb. The app need not be running yet. */
async function allowLink(
  { caller, ref, spec }: { caller: Caller; ref: ObjectRef; spec: LinkSpec },
  context: DecisionContext,
  { authorizer, store }: Source,
  previews: Previews,
): Promise<{ identity: Identity; verb: VerbAddress; generation: Generation }> {
  const object = await authorizeRead(caller, ref, context);
  const contract = await findContract(ref, object, context);
  const verbs = matchingVerbs(spec, previewableVerbs(contract), (verb) => previews.origins.of(ref, verb));
  const [verb] = verbs;
  if (!verb) throw notPreviewable(contract);
  const names = verbs.map(verbName).join(', ');
  if (verbs.length > 1)
    throw new Refusal(400, 'contract', `name the component and the verb to preview: ${names}`);

  const identity =
    caller.type === 'user' ? caller.identity : await authorizer.identify(caller, ref.workspace);
  // As the link's own requests will be decided, so that a link which could not work is not made.
  const scope = { ref, ...verb, grant: previewGrant(previews, { isShared: Boolean(spec.shareSeconds) }) };
  await allow({ caller: userCaller(identity), scope, method: 'GET', upgrade: undefined }, context);
  // Past the cache: a link is often made just after a new epoch, and with the old one it would never work.
  const latest = await store.object(ref);
  if (!latest) throw noSuchObject(ref);
  return { identity, verb, generation: generationOf(latest) };
}

function matchingVerbs(
  spec: LinkSpec,
  verbs: VerbAddress[],
  originOf: (verb: VerbAddress) => string,
): VerbAddress[] {
  const named = verbs.filter(
    ({ component, verb }) => (spec.component ?? component) === component && (spec.verb ?? verb) === verb,
  );
  if (named.length < 2) return named;
  if (spec.url !== undefined) {
    const { origin } = new URL(spec.url);
    const found = named.filter((verb) => originOf(verb) === origin);
    if (found.length === 0) throw new Refusal(400, 'parse', "the url is on none of this object's origins");
    return found;
  }
  // As in an address, a verb with no component is the instance's own.
  const own = named.filter(({ component }) => spec.verb !== undefined && component === undefined);
  return own.length > 0 ? own : named;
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
