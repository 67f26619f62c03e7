import { z } from 'zod';
import { LABEL_VALUE, labelSelector } from '../contract/label-selector.js';
import { isLabel, isObjectName, PLACEHOLDER } from '../contract/names.js';

const PLACEHOLDERS = '{workspace}, {namespace} and {name}';

export const DAY = 86_400;
export const path = z.string().min(1);
export const count = (value: number, meaning: string): z.ZodDefault<z.ZodInt> =>
  z.int().min(1).default(value).describe(meaning);
export const seconds = (value: number, meaning: string): z.ZodDefault<z.ZodNumber> =>
  z.number().positive().max(DAY).default(value).describe(meaning);

/** An object whose unknown keys are errors, which list the keys that it does have. */
export function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  const fix = `unknown key; remove it, or use one of: ${Object.keys(shape).join(', ')}`;
  return z.strictObject(shape, { error: (issue) => (issue.code === 'unrecognized_keys' ? fix : undefined) });
}

const pattern = z.string({
  error: (issue) => (issue.input === undefined ? undefined : 'must be a string; put it in quotes'),
});

export const namespacePattern = pattern
  .refine(
    (text) => isLabel(text.replace(PLACEHOLDER, 'x')),
    `must give a namespace name; use lowercase letters, digits, "-", ${PLACEHOLDERS}`,
  )
  .describe(`The namespace that an instance is confined to, from ${PLACEHOLDERS}.`);

export const serviceNamePattern = pattern
  .refine(
    (text) => isLabel(text.replace(PLACEHOLDER, 'x')),
    `must give a Service's name; use lowercase letters, digits, "-", ${PLACEHOLDERS}`,
  )
  .describe('In place of servicePath.');

export const secretNamePattern = pattern
  .refine(
    (text) => isObjectName(text.replace(PLACEHOLDER, 'x')),
    `must give a Secret's name; use lowercase letters, digits, "-", ".", ${PLACEHOLDERS}`,
  )
  .describe('In place of tokenSecretPath.');

export const selector = labelSelector.describe('Labels that an object must carry to be served.');

export const serviceLabels = z
  .record(
    z.string().min(1),
    pattern.refine(
      (text) => LABEL_VALUE.test(text.replace(PLACEHOLDER, 'x')),
      `must give a label value; use letters, digits, "-", "_", ".", ${PLACEHOLDERS}`,
    ),
  )
  .describe(
    'Labels that a Service and a token Secret must carry. They keep apart instances that share a namespace.',
  );
