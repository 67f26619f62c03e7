import {
  type Contract,
  findVerb,
  listOption,
  optionName,
  type ServiceVerb,
  type VerbAddress,
  verbName,
} from '../../contract/contract.js';
import { annotationOf, type Manifest } from '../../contract/dot-path.js';
import { Refusal } from '../../contract/refusal.js';
import type { Grant, ObjectScope } from '../../core/call/object-request.js';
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

/** What a ticket or a session allows. */
export class PreviewGrant implements Grant {
  readonly key: string;
  readonly generation: string | undefined;
  readonly rights: readonly string[];
  readonly expiresAt: number;

  /** A link that is still to be made has only `isShared`. With `calledFrom`, the browser is on that other verb's origin. */
  constructor(
    private readonly previews: Pick<Previews, 'origins' | 'transport'>,
    private readonly terms: PreviewTerms | Pick<PreviewTerms, 'isShared'>,
    private readonly calledFrom?: VerbAddress,
  ) {
    this.generation = 'epoch' in terms ? `${terms.uid} ${terms.epoch}` : undefined;
    this.key = `${calledFrom ? verbName(calledFrom) : ''} ${terms.isShared} ${this.generation}`;
    this.rights = terms.isShared ? SHARE_RIGHTS : [];
    this.expiresAt = 'epoch' in terms ? terms.expiresAt : Infinity;
  }

  ended(): Refusal {
    return notSignedIn();
  }

  check(object: Manifest): void {
    if ('epoch' in this.terms && !isSameGeneration(this.terms, generationOf(object))) throw notSignedIn();
  }

  /** The app is never sent the control token. */
  verbFor(
    { ref, component, verb: name = '' }: ObjectScope,
    contract: Contract,
    object: Manifest,
  ): ServiceVerb {
    const { origins, transport } = this.previews;
    const address = { component, verb: name };
    const home = this.calledFrom ?? address;
    if (!previewableVerbs(contract).some((each) => verbName(each) === verbName(home)))
      throw notPreviewable(contract);
    const verb = findVerb(contract, component, name);
    const call = `${verbName(home)}=${verbName(address)}`;
    const isListed = (): boolean =>
      listOption(contract, 'previewCalls').some((each) => each.replaceAll(' ', '') === call);
    if (verb.type !== 'http' || (this.calledFrom && !isListed())) {
      const problem = `the ${optionName(contract, 'previewCalls')} of ${contract.owner} must list "${call}", and the verb must be an HTTP one`;
      throw new Refusal(404, 'contract', `this preview may not call that verb; ${problem}`);
    }
    if (!keepsPublicHost(contract, object, transport)) return { ...verb, sendsToken: false };
    return { authority: origins.of(ref, home).split('//')[1], ...verb, sendsToken: false };
  }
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
