import type { Labels } from './labels.js';
import { isObjectName } from './names.js';
import { Refusal } from './refusal.js';

const KEY = '([A-Za-z0-9][-\\w./]*)';
const VALUE = /^[-\w.]*$/;
const EXISTS = new RegExp(`^(!?)\\s*${KEY}$`);
const COMPARES = new RegExp(`^${KEY}\\s*(==|=|!=|<|>)(.*)$`);
const IS_AMONG = new RegExp(`^${KEY}\\s+(in|notin)\\s*\\(([^()]*)\\)$`);
const FIELD_TERM = /^([\w.]+)(==|=|!=)(.*)$/;
const MAX_LENGTH = 4096;

/** A Kubernetes label selector, as a test of an object's labels. */
export function parseLabelSelector(selector: string): (labels: Labels) => boolean {
  if (selector.length > MAX_LENGTH)
    throw badSelector(`labelSelector is longer than ${MAX_LENGTH} characters`);
  // Not at the commas of a set.
  const tests = selector.trim()
    ? selector.split(/,(?![^()]*\))/).map((term) => requirement(term.trim()))
    : [];
  return (labels) => tests.every(([key, test]) => test(Object.hasOwn(labels, key) ? labels[key] : undefined));
}

function requirement(term: string): [key: string, test: (value: string | undefined) => boolean] {
  const [, not, name] = EXISTS.exec(term) ?? [];
  if (name) return [name, (value) => (value === undefined) === (not === '!')];

  const [, key, operator, operand = ''] = COMPARES.exec(term) ?? IS_AMONG.exec(term) ?? [];
  const values = operand.split(',').map((value) => value.trim());
  const isOrdering = operator === '<' || operator === '>';
  if (!key || !values.every((value) => (isOrdering ? /^\d+$/ : VALUE).test(value)))
    throw badSelector('labelSelector is malformed; write terms such as a=b, a!=b, a, !a and "a in (b,c)"');
  if (isOrdering) {
    const sign = operator === '>' ? 1 : -1;
    return [key, (value = '') => /^\d+$/.test(value) && Math.sign(Number(value) - Number(operand)) === sign];
  }
  const isNegated = operator === '!=' || operator === 'notin';
  return [key, (value) => (value !== undefined && values.includes(value)) !== isNegated];
}

export interface NameSelector {
  /** The only name that can match. RBAC's `resourceNames` apply to it. */
  readonly name: string | undefined;
  matches(name: string): boolean;
}

export interface FieldTerm {
  readonly field: string;
  readonly value: string;
  readonly isEqual: boolean;
}

export function parseFieldTerms(selector: string, fields: readonly string[]): FieldTerm[] {
  if (selector.length > MAX_LENGTH)
    throw badSelector(`fieldSelector is longer than ${MAX_LENGTH} characters`);
  return selector
    .split(',')
    .filter(Boolean)
    .map((term) => {
      const [, field = '', operator, value = ''] = FIELD_TERM.exec(term) ?? [];
      if (!fields.includes(field))
        throw badSelector(`fieldSelector can select only by ${fields.join(', ')} here`);
      return { field, value, isEqual: operator !== '!=' };
    });
}

/** A field selector. Any other field would be the object's and not the Pod's. */
export function parseFieldSelector(selector: string): NameSelector {
  const terms = parseFieldTerms(selector, ['metadata.name']);
  if (!terms.every(({ value }) => isObjectName(value)))
    throw badSelector('fieldSelector: metadata.name is not a valid Kubernetes name');
  return {
    name: terms.find(({ isEqual }) => isEqual)?.value,
    matches: (given) => terms.every(({ value, isEqual }) => (value === given) === isEqual),
  };
}

function badSelector(message: string): Refusal {
  return new Refusal(400, 'parse', message);
}
