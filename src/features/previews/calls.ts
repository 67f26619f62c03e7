import type { VerbAddress } from '../../contract/contract.js';
import { isVerbName } from '../../contract/names.js';

const CALL_PATH = /^(\/\.sluice\/(?:verbs|components\/([^/]+))\/([^/]+))(\/.*)?$/;

/** A request for another verb of the same object, on a preview's own origin. */
export interface VerbCall extends VerbAddress {
  readonly prefix: string;
  readonly tail: string;
}

/** Reads `/.sluice/verbs/VERB/…` and `/.sluice/components/COMPONENT/VERB/…`. */
export function callAt(path: string): VerbCall | undefined {
  const [, prefix, component, verb = '', tail = ''] = CALL_PATH.exec(path) ?? [];
  const isValid = isVerbName(verb) && (component === undefined || isVerbName(component));
  return prefix && isValid ? { component, verb, prefix, tail } : undefined;
}
