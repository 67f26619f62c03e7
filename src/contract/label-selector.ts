import { z } from 'zod';

export const LABEL_KEY = /^(?:[a-z0-9][-a-z0-9.]*\/)?[A-Za-z0-9][-\w.]*$/;
export const LABEL_VALUE = /^(?:[A-Za-z0-9](?:[-\w.]*[A-Za-z0-9])?)?$/;

/** Labels that an object must carry, as an operator writes them. */
export const labelSelector = z.record(
  z.string().min(1),
  z
    .string({ error: 'must be a string; write each label as key: "value", with no matchLabels' })
    .regex(LABEL_VALUE, 'must be a label value; use letters, digits, "-", "_" and "."'),
);
