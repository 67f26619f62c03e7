import { z } from 'zod';
import { isLabel, isObjectName, isVerbName } from '../../contract/names.js';
import { optionalText, parseRequestBody } from '../../protocol/request-body.js';
import type { TokenSpec } from '../../protocol/tokens.js';

const MIN_SECONDS = 5;
const DEFAULT_SECONDS = 300;
const MAX_VERBS = 64;
const NOT_A_NAME = 'is not a valid Kubernetes name';

/** Reads the body of a POST to `tokenrequests`, and fills in its lifetime. */
export function specParser(
  identitySeconds: number,
): (body: Buffer) => TokenSpec & { expirationSeconds: number } {
  const maxSeconds = Math.floor(identitySeconds);
  const range = `must be from ${MIN_SECONDS} to ${maxSeconds} (identitySeconds)`;
  const spec = z
    .strictObject({
      resource: optionalText(z.string()),
      namespace: optionalText(z.string().refine(isLabel, NOT_A_NAME)),
      // An empty one is a script's unset variable, which must not give a token for everything.
      name: z.string().refine(isObjectName, NOT_A_NAME).optional(),
      verbs: z
        .array(z.string().refine(isVerbName, 'is not the name of a verb'))
        .min(1, 'is empty; leave it out to allow every verb')
        .max(MAX_VERBS)
        .nullish()
        .transform((verbs) => verbs ?? undefined),
      expirationSeconds: z
        .int()
        .min(MIN_SECONDS, range)
        .max(maxSeconds, range)
        .nullish()
        .transform((seconds) => seconds ?? Math.min(DEFAULT_SECONDS, maxSeconds)),
    })
    // Without a name these would narrow nothing, and the token would be wider than its maker thinks.
    .refine(
      ({ name, resource, namespace, verbs }) => name !== undefined || !(resource ?? namespace ?? verbs),
      'resource, namespace and verbs need a name',
    );
  const schema = z.object({ spec });
  return (body) => parseRequestBody(body, schema, 'TokenRequest').spec;
}
