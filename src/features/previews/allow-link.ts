import { type Caller, type Identity, userCaller } from '../../contract/caller.js';
import { type VerbAddress, verbName } from '../../contract/contract.js';
import { noSuchObject, type ObjectRef } from '../../contract/object-ref.js';
import { Refusal } from '../../contract/refusal.js';
import { findContract } from '../../core/decision/checks.js';
import type { DecisionContext } from '../../core/decision/context.js';
import { allow, authorizeRead } from '../../core/decision/decide.js';
import type { Source } from '../../sources/source.js';
import { PreviewGrant } from './grant.js';
import type { LinkSpec } from './links.js';
import type { PreviewOrigins } from './origins.js';
import type { Previews } from './previews.js';
import { type Generation, generationOf, notPreviewable, previewableVerbs } from './rules.js';

export interface AllowedLink {
  readonly identity: Identity;
  readonly verb: VerbAddress;
  readonly generation: Generation;
}

/** A link is for a caller who may GET the verb. The app need not be running yet. */
export async function allowLink(
  { caller, ref, spec }: { caller: Caller; ref: ObjectRef; spec: LinkSpec },
  context: DecisionContext,
  { authorizer, store }: Source,
  previews: Previews,
): Promise<AllowedLink> {
  const object = await authorizeRead(caller, ref, context);
  const contract = await findContract(ref, object, context);
  const verbs = matchingVerbs(spec, previewableVerbs(contract), ref, previews.origins);
  const [verb] = verbs;
  if (!verb) throw notPreviewable(contract);
  if (verbs.length > 1)
    throw new Refusal(
      400,
      'contract',
      `name the component and the verb to preview: ${verbs.map(verbName).join(', ')}`,
    );

  const identity =
    caller.type === 'user' ? caller.identity : await authorizer.identify(caller, ref.workspace);
  // As the link's own requests will be decided, so that a link which could not work is not made.
  const scope = { ref, ...verb, grant: new PreviewGrant(previews, { isShared: Boolean(spec.shareSeconds) }) };
  await allow({ caller: userCaller(identity), scope, method: 'GET', upgrade: undefined }, context);
  // Past the cache: a link is often made just after a new epoch, and with the old one it would never work.
  const latest = await store.object(ref);
  if (!latest) throw noSuchObject(ref);
  return { identity, verb, generation: generationOf(latest) };
}

function matchingVerbs(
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
