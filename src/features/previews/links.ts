import { z } from 'zod';
import { isObjectName, isVerbName } from '../../contract/names.js';
import { Refusal } from '../../contract/refusal.js';
import { optionalText, parseRequestBody } from '../../protocol/request-body.js';

export const OWN_PATHS = /^\/\.sluice(?:\/|$)/;
export const OPEN_PATH = '/.sluice/open';
export const SIGN_OUT_PATH = '/.sluice/sign-out';
export const TICKET_SECONDS = 60;
const MAX_PATH_CHARS = 2048;

const verbName = z.string().refine(isVerbName, 'is not a valid name');

const linkSchema = z.object({
  spec: z
    .strictObject({
      resource: optionalText(z.string()),
      name: z.string().refine(isObjectName, 'is not a valid Kubernetes name'),
      component: optionalText(verbName),
      verb: optionalText(verbName),
      path: optionalText(z.string().startsWith('/', 'must start with "/"')),
      url: optionalText(z.url()),
      shareSeconds: z.int().min(0).nullish(),
    })
    .refine(({ path, url }) => path === undefined || url === undefined, 'give either path or url'),
});

export type LinkSpec = z.output<typeof linkSchema>['spec'];

/** The body of a POST to `previewlinks`. */
export function parseLinkSpec(body: Buffer, maxShareSeconds: number): LinkSpec {
  const { spec } = parseRequestBody(body, linkSchema, 'PreviewLink');
  if ((spec.shareSeconds ?? 0) <= maxShareSeconds) return spec;
  const problem = maxShareSeconds
    ? `a share link lasts ${maxShareSeconds} s at most`
    : 'share links are turned off';
  throw new Refusal(400, 'parse', `${problem} (previews.maxShareSeconds)`);
}

/** Where on `origin` a link leads: a path, with its query and fragment. */
export function landingPath({ path = '/', url = path }: LinkSpec, origin: string): string {
  const target = URL.parse(url, origin);
  if (target?.origin !== origin || !target.pathname.startsWith('/'))
    throw new Refusal(400, 'parse', `the link must stay on the preview's origin, ${origin}`);
  if (OWN_PATHS.test(target.pathname))
    throw new Refusal(400, 'parse', "paths under /.sluice/ are not the app's");
  const landing = target.pathname + target.search + target.hash;
  if (landing.length > MAX_PATH_CHARS)
    throw new Refusal(400, 'parse', `the path is over ${MAX_PATH_CHARS} characters`);
  return landing;
}
