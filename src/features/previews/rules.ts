import { sha256 } from '../../contract/caller.js';
import {
  allVerbs,
  type Contract,
  listOption,
  optionName,
  type VerbAddress,
  verbName,
} from '../../contract/contract.js';
import { annotationOf, type Manifest, textAt } from '../../contract/dot-path.js';
import { Refusal } from '../../contract/refusal.js';

const EPOCH_ANNOTATION = 'sluice.dev/preview-epoch';

/** The state of an object that a link was made for. */
export interface Generation {
  readonly uid: string | undefined;
  /** A hash, since the annotation can be of any length. */
  readonly epoch: string;
}

/** What a link or a session rests on, besides its user's rights. */
export interface PreviewTerms extends Generation {
  readonly isShared: boolean;
  /** By `clock.wallTime()`. */
  readonly expiresAt: number;
}

export function generationOf(object: Manifest): Generation {
  const epoch = annotationOf(object, EPOCH_ANNOTATION);
  return { uid: textAt(object, 'metadata.uid'), epoch: sha256(JSON.stringify([epoch])).slice(0, 16) };
}

export function isSameGeneration(a: Generation, b: Generation): boolean {
  return a.uid === b.uid && a.epoch === b.epoch;
}

/** The same for every host and every cause, so that it tells a stranger nothing. */
export function notSignedIn(): Refusal {
  return new Refusal(
    401,
    'authenticate',
    'not signed in, or the link or session has ended; get a link with "sluice open"',
  );
}

export function previewableVerbs(contract: Contract): VerbAddress[] {
  const listed = listOption(contract, 'previewVerbs');
  return allVerbs(contract).flatMap(([address, { type }]) =>
    type === 'http' && listed.includes(verbName(address)) ? address : [],
  );
}

export function notPreviewable(contract: Contract): Refusal {
  const listed = previewableVerbs(contract).map(verbName).join(', ') || 'no HTTP verb';
  const setting = optionName(contract, 'previewVerbs');
  return new Refusal(404, 'contract', `no such preview; the ${setting} of ${contract.owner} lists ${listed}`);
}
