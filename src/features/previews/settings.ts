import { z } from 'zod';
import type { Checked } from '../../config/config.js';
import { DAY, section } from '../../config/fields.js';
import { contractOfKind, type KindSettings } from '../../config/kinds.js';
import { allVerbs, verbName } from '../../contract/contract.js';

export const PREVIEW_HOSTS = ['endpoint', 'public'] as const;
const WILDCARD = /^(?:https:\/\/\*(?:\.[a-z0-9-]+)+|http:\/\/\*(?:\.[a-z0-9-]+)*\.localhost)(?::\d+)?\/?$/i;
const ORIGIN = /^https?:\/\/(?:[a-z0-9-]+\.)*[a-z0-9-]+(?::\d+)?\/?$/i;

export const previewsSchema = section({
  url: z
    .string()
    .refine(
      (url) => WILDCARD.test(url) && URL.canParse(url.replace('*', 'x')),
      'must be like https://*.example-previews.dev, with no path; http is allowed only under .localhost',
    )
    .describe("Each preview's label takes the place of the star."),
  keyFiles: z
    .array(z.string().min(1))
    .min(1)
    .describe('Each holds 32 random bytes or more. The first seals, and all open. They are reloaded.'),
  sessionSeconds: z.int().min(1).max(DAY).default(3600).describe('How long a browser stays signed in.'),
  maxShareSeconds: z
    .int()
    .min(0)
    .max(365 * DAY)
    .default(0)
    .describe('The longest that a share link lasts. With 0 there are none.'),
  signInUrl: z
    .url({ protocol: /^https?$/, error: 'must be an http or https URL' })
    .optional()
    .describe('Where a browser that is not signed in is sent, with the URL that it wanted as "rd".'),
  frameAncestors: z
    .array(z.string().regex(ORIGIN, 'must be an origin, such as https://portal.example.com'))
    .default([])
    .describe('Origins that may embed a preview.'),
  serviceWorkers: z.boolean().default(false).describe('Whether an app may register a service worker.'),
});

export type PreviewSettings = z.output<typeof previewsSchema>;

export const kindSettings = {
  previewVerbs: z
    .array(z.string())
    .optional()
    .describe('Verbs that a browser may open, each as "verb" or "component/verb".'),
  previewCalls: z
    .array(z.string())
    .optional()
    .describe('Verbs that a preview also serves on its own origin, each as "preview=verb".'),
  previewHost: z
    .enum(PREVIEW_HOSTS)
    .optional()
    .describe("The Host that a previewed app gets, unless its object's annotation says."),
};

export function* previewConflicts(kind: KindSettings & Checked<typeof kindSettings>): Iterable<string> {
  const { previewVerbs = [], previewCalls = [] } = kind;
  const http = allVerbs(contractOfKind(kind)).flatMap(([address, { type }]) =>
    type === 'http' ? verbName(address) : [],
  );
  for (const verb of previewVerbs) {
    if (!http.includes(verb)) yield `previewVerbs: "${verb}" must be an endpoint that is relayed as HTTP`;
  }
  for (const call of previewCalls) {
    const [, preview = '', verb = ''] = /^(\S+?) *= *(\S+)$/.exec(call) ?? [];
    if (!previewVerbs.includes(preview) || !http.includes(verb))
      yield `previewCalls: "${call}" must be one of previewVerbs, "=", and an endpoint that is relayed as HTTP`;
  }
}
