import { sha256 } from '../../contract/caller.js';
import {
  allVerbs,
  type Contract,
  findVerb,
  listOption,
  optionName,
  type ServiceVerb,
  type VerbAddress,
  verbName,
} from '../../contract/contract.js';
import { annotationOf, type Manifest, textAt } from '../../contract/dot-path.js';
import { Refusal } from '../../contract/refusal.js';
import type { Transport } from '../../core/transport/transport.js';

const EPOCH_ANNOTATION = 'sluice.dev/preview-epoch';
const HOST_ANNOTATION = 'sluice.dev/preview-host';
export const PREVIEW_HOSTS = ['endpoint', 'public'] as const;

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

/** The verb on the origin of `home`, where the app is never sent the control token. `isCall` is for `/.sluice/verbs`. */
export function asPreviewed(
  contract: Contract,
  address: VerbAddress,
  home: VerbAddress,
  isCall: boolean,
): ServiceVerb {
  if (!previewableVerbs(contract).some((each) => verbName(each) === verbName(home)))
    throw notPreviewable(contract);
  const verb = findVerb(contract, address.component, address.verb);
  const call = `${verbName(home)}=${verbName(address)}`;
  const isListed = (): boolean =>
    listOption(contract, 'previewCalls').some((each) => each.replaceAll(' ', '') === call);
  if (verb.type === 'http' && (!isCall || isListed())) return { ...verb, sendsToken: false };
  const problem = `the ${optionName(contract, 'previewCalls')} of ${contract.owner} must list "${call}", and the verb must be an HTTP one`;
  throw new Refusal(404, 'contract', `this preview may not call that verb; ${problem}`);
}

/** Whether the app gets the preview's `Host`. */
export function keepsPublicHost(
  { owner, options }: Contract,
  object: Manifest,
  transport: Transport,
): boolean {
  const own = annotationOf(object, HOST_ANNOTATION);
  const host = PREVIEW_HOSTS.find((host) => host === (own || options.previewHost || 'endpoint'));
  const where = own ? 'the object' : owner;
  if (!host)
    throw new Refusal(409, 'contract', `${HOST_ANNOTATION} of ${where} must be "public" or "endpoint"`);
  // There, Host names the API server, and could lead the gateway's credential to another behind the same proxy.
  if (host === 'public') transport.requireDirect(`sets Host itself; ${HOST_ANNOTATION}: public`);
  return host === 'public';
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
