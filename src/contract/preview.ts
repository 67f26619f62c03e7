import { sha256 } from './caller.js';
import type { Contract, ServiceVerb, Verb, Verbs } from './contract.js';
import { annotationOf, type Manifest, textAt } from './dot-path.js';
import { needsDirectTransport } from './endpoints.js';
import { Refusal } from './refusal.js';

const EPOCH_ANNOTATION = 'sluice.dev/preview-epoch';
export const PREVIEW_VERBS_ANNOTATION = 'sluice.dev/preview-verbs';
export const PREVIEW_CALLS_ANNOTATION = 'sluice.dev/preview-calls';
export const PREVIEW_HOST_ANNOTATION = 'sluice.dev/preview-host';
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

export interface VerbAddress {
  readonly component: string | undefined;
  readonly verb: string;
}

export function generationOf(object: Manifest): Generation {
  const epoch = annotationOf(object, EPOCH_ANNOTATION);
  return { uid: textAt(object, 'metadata.uid'), epoch: sha256(JSON.stringify([epoch])).slice(0, 16) };
}

export function isSameGeneration(a: Generation, b: Generation): boolean {
  return a.uid === b.uid && a.epoch === b.epoch;
}

export function checkGeneration(expected: Generation, object: Manifest): void {
  if (!isSameGeneration(expected, generationOf(object))) throw notSignedIn();
}

/** The same for every host and every cause, so that it tells a stranger nothing. */
export function notSignedIn(): Refusal {
  return new Refusal(
    401,
    'authenticate',
    'not signed in, or the link or session has ended; get a link with "sluice open"',
  );
}

export function isPreviewable(verb: Verb | undefined): verb is ServiceVerb {
  return verb?.type === 'http' && verb.isPreviewable;
}

/** What a browser asks of an object. */
interface PreviewRequest {
  readonly component: string | undefined;
  readonly verb: string | undefined;
  /** The preview on whose origin the verb is called, if that is not the verb's own. */
  readonly calledFrom?: VerbAddress | undefined;
}

/** The verb on a preview's origin, where the app is never sent the control token. */
export function asPreviewed(
  { component, verb: name = '', calledFrom }: PreviewRequest,
  contract: Contract,
  object: Manifest,
  isProxied: boolean,
): ServiceVerb {
  const address = { component, verb: name };
  if (!isPreviewable(verbAt(contract, calledFrom ?? address))) throw notPreviewable(contract);
  const verb = verbAt(contract, address);
  const call = calledFrom && `${nameOf(calledFrom)}=${nameOf(address)}`;
  if (verb?.type !== 'http' || (call && !contract.previewCalls.includes(call))) {
    const setting = contract.template ? `annotation ${PREVIEW_CALLS_ANNOTATION}` : 'key previewCalls';
    const problem = `the ${setting} of ${contract.owner} must list "${call}", and the verb must be an HTTP one`;
    throw new Refusal(404, 'contract', `this preview may not call that verb; ${problem}`);
  }
  const keepsPublicHost = previewHostOf(contract, object) === 'public';
  // There, Host names the API server, and could lead the gateway's credential to another behind the same proxy.
  if (keepsPublicHost && isProxied)
    throw needsDirectTransport(`sets Host itself; ${PREVIEW_HOST_ANNOTATION}: public`);
  return { keepsPublicHost, ...verb, sendsToken: false };
}

function verbAt({ verbs, components }: Contract, { component, verb }: VerbAddress): Verb | undefined {
  return (component === undefined ? verbs : components.get(component))?.get(verb);
}

function previewHostOf({ owner, previewHost }: Contract, object: Manifest): (typeof PREVIEW_HOSTS)[number] {
  const own = annotationOf(object, PREVIEW_HOST_ANNOTATION);
  const host = PREVIEW_HOSTS.find((host) => host === (own || previewHost || 'endpoint'));
  if (host) return host;
  const where = own ? 'the object' : owner;
  throw new Refusal(409, 'contract', `${PREVIEW_HOST_ANNOTATION} of ${where} must be "public" or "endpoint"`);
}

export function previewableVerbs({ verbs, components }: Contract): VerbAddress[] {
  const owners: [string | undefined, Verbs][] = [[undefined, verbs], ...components];
  return owners.flatMap(([component, verbs]) =>
    [...verbs].filter(([, verb]) => isPreviewable(verb)).map(([verb]) => ({ component, verb })),
  );
}

export function notPreviewable(contract: Contract): Refusal {
  const setting = contract.template ? `annotation ${PREVIEW_VERBS_ANNOTATION}` : 'key previewVerbs';
  const listed = namesOf(previewableVerbs(contract)) || 'no HTTP verb';
  return new Refusal(404, 'contract', `no such preview; the ${setting} of ${contract.owner} lists ${listed}`);
}

export function nameOf({ component, verb }: VerbAddress): string {
  return component ? `${component}/${verb}` : verb;
}

export function namesOf(verbs: readonly VerbAddress[]): string {
  return verbs.map(nameOf).join(', ');
}
