import {
  type Contract,
  findVerb,
  listOption,
  optionName,
  type VerbAddress,
  verbName,
} from '../../contract/contract.js';
import { annotationOf, type Manifest } from '../../contract/dot-path.js';
import { Refusal } from '../../contract/refusal.js';
import type { Grant } from '../../core/call/object-request.js';
import type { Transport } from '../../core/transport/transport.js';
import type { Previews } from './previews.js';
import {
  generationOf,
  isSameGeneration,
  notPreviewable,
  notSignedIn,
  type PreviewTerms,
  previewableVerbs,
} from './rules.js';
import { PREVIEW_HOSTS } from './settings.js';

const HOST_ANNOTATION = 'sluice.dev/preview-host';
const SHARE_RIGHTS = ['share'];

/**
 * What a ticket or a session allows. A link that is still to be made has only `isShared`.
 * With `calledFrom`, the browser is on that other verb's origin.
 */
export function previewGrant(
  { origins, transport }: Previews,
  terms: PreviewTerms | Pick<PreviewTerms, 'isShared'>,
  calledFrom?: VerbAddress,
): Grant {
  const generation = 'epoch' in terms ? `${terms.uid} ${terms.epoch}` : undefined;
  return {
    key: `${calledFrom ? verbName(calledFrom) : ''} ${terms.isShared} ${generation}`,
    generation,
    rights: terms.isShared ? SHARE_RIGHTS : [],
    expiresAt: 'epoch' in terms ? terms.expiresAt : Infinity,
    ended: notSignedIn,
    check(object) {
      if ('epoch' in terms && !isSameGeneration(terms, generationOf(object))) throw notSignedIn();
    },
    verbFor({ ref, component, verb: name = '' }, contract, object) {
      const address = { component, verb: name };
      const home = calledFrom ?? address;
      if (!previewableVerbs(contract).some((each) => verbName(each) === verbName(home)))
        throw notPreviewable(contract);
      const verb = findVerb(contract, component, name);
      const call = `${verbName(home)}=${verbName(address)}`;
      const isListed = (): boolean =>
        listOption(contract, 'previewCalls').some((each) => each.replaceAll(' ', '') === call);
      if (verb.type !== 'http' || (calledFrom && !isListed())) {
        const problem = `the ${optionName(contract, 'previewCalls')} of ${contract.owner} must list "${call}", and the verb must be an HTTP one`;
        throw new Refusal(404, 'contract', `this preview may not call that verb; ${problem}`);
      }
      // The app is never sent the control token.
      if (!keepsPublicHost(contract, object, transport)) return { ...verb, sendsToken: false };
      return { authority: origins.of(ref, home).split('//')[1], ...verb, sendsToken: false };
    },
  };
}

/** Whether the app gets the preview's `Host`. */
function keepsPublicHost({ owner, options }: Contract, object: Manifest, transport: Transport): boolean {
  const own = annotationOf(object, HOST_ANNOTATION);
  const host = PREVIEW_HOSTS.find((host) => host === (own || options.previewHost || 'endpoint'));
  const where = own ? 'the object' : owner;
  if (!host)
    throw new Refusal(409, 'contract', `${HOST_ANNOTATION} of ${where} must be "public" or "endpoint"`);
  // There, Host names the API server, and could lead the gateway's credential to another behind the same proxy.
  if (host === 'public') transport.requireDirect(`sets Host itself; ${HOST_ANNOTATION}: public`);
  return host === 'public';
}
