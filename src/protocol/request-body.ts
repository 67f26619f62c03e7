import { z } from 'zod';
import { jsonIn } from '../contract/dot-path.js';
import { Refusal } from '../contract/refusal.js';

// The bodies of the gateway's own resources.

/** Programs in Go send an empty string for a field that is not set. */
export function optionalText(text: z.ZodType<string>): z.ZodType<string | undefined> {
  return z.preprocess((value) => (value === '' || value === null ? undefined : value), text.optional());
}

/** Throws a Refusal. */
export function parseRequestBody<Body>(body: Buffer, schema: z.ZodType<Body>, kind: string): Body {
  const json = jsonIn(new TextDecoder().decode(body));
  if (json === undefined) throw new Refusal(400, 'parse', 'the body is not JSON');
  const { data, error } = schema.safeParse(json);
  if (!error) return data;
  const problems = error.issues.map(({ path, message }) => `${path.join('.') || 'body'}: ${message}`);
  throw new Refusal(400, 'parse', `the ${kind} is not valid`, { quote: problems.join('; ') });
}

/** Kubernetes gives times in whole seconds. */
export function timestampOf(ms: number): string {
  return new Date(ms).toISOString().replace(/\.\d+/, '');
}
