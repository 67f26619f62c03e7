import { z } from 'zod';
import type { Checked } from '../../config/config.js';
import { path, section } from '../../config/fields.js';
import { isLabel } from '../../contract/names.js';
import { isSafeForTokens } from '../../protocol/tokens.js';

function isOrigin(text: string): boolean {
  const url = URL.parse(text);
  return url !== null && isSafeForTokens(url) && url.href === `${url.origin}/`;
}

export const settings = {
  tokens: section({
    keyFiles: z
      .array(path)
      .min(1)
      .optional()
      .describe('Turns tokens on. Each holds 32 random bytes or more. The first seals, and all open.'),
    namespace: z
      .string()
      .refine(isLabel, 'must be the name of a namespace')
      .optional()
      .describe("Where revocations are kept, those of previews too. Default: the Pod's own."),
  })
    .optional()
    .describe('Short tokens that open nothing but Sluice.'),
  publicUrl: z
    .string()
    .refine(
      isOrigin,
      'must be like https://sluice.example.com, with no path; http is allowed only on loopback',
    )
    .optional()
    .describe("Where callers reach the gateway's own port."),
  publicCaFile: path.optional().describe('The CA of publicUrl in PEM, unless that is a public one.'),
};

export type TokenSettings = Checked<typeof settings>;

export function* conflicts({ tokens, publicUrl, publicCaFile }: TokenSettings): Iterable<string> {
  if (publicUrl && !tokens?.keyFiles) yield 'publicUrl: needs tokens.keyFiles; add that, or remove it';
  if (publicCaFile && !publicUrl) yield 'publicCaFile: needs publicUrl; add that, or remove it';
}
