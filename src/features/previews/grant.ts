import { type Contract, type ServiceVerb, type VerbAddress, verbName } from '../../contract/contract.js';
import type { Manifest } from '../../contract/dot-path.js';
import type { Refusal } from '../../contract/refusal.js';
import type { Grant, ObjectScope } from '../../core/call/object-request.js';
import type { Previews } from './previews.js';
import {
  asPreviewed,
  generationOf,
  isSameGeneration,
  keepsPublicHost,
  notSignedIn,
  type PreviewTerms,
} from './rules.js';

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

  verbFor({ ref, component, verb = '' }: ObjectScope, contract: Contract, object: Manifest): ServiceVerb {
    const { origins, transport } = this.previews;
    const home = this.calledFrom ?? { component, verb };
    const previewed = asPreviewed(contract, { component, verb }, home, this.calledFrom !== undefined);
    if (!keepsPublicHost(contract, object, transport)) return previewed;
    return { authority: origins.of(ref, home).split('//')[1], ...previewed };
  }
}
