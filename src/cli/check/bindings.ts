import { Refusal } from '../../contract/refusal.js';
import { runtimeNamespaceOf } from '../../core/confinement/resolve.js';
import type { Right } from '../../core/rights.js';
import type { ApiServer } from '../../kube/api-server.js';
import { reportOn } from './report.js';
import { inWords, review } from './rights.js';
import type { Sample } from './sample.js';

const { warn, fail, skip } = reportOn('right');

/**
 * The runtime namespaces to check: the `listed` ones, and those of the sample in which the gateway is bound.
 * Undefined is all. It counts as bound where it has the right `sign`, since it may not read bindings.
 */
export async function findBound(
  runtime: ApiServer,
  sign: Right,
  sample: Sample,
  listed: readonly string[] | undefined,
): Promise<readonly string[] | undefined> {
  const inUse = new Set(sample.objects.flatMap(namespaceOf).filter((each) => !listed?.includes(each)));
  const answers = await review(runtime, { ...sign, verbs: sign.verbs.slice(0, 1) }, [undefined, ...inUse]);
  // A failure to ask is reported with each right.
  if (typeof answers === 'string' || answers[0]?.isAllowed) return listed;
  const where = (isBound: boolean): string[] =>
    answers.flatMap(({ namespace, isAllowed }) => (namespace && isAllowed === isBound ? [namespace] : []));
  const [bound, unbound] = [[...(listed ?? []), ...where(true)], where(false)];
  const fix = "bind the chart's ClusterRole <fullname>-runtime to the gateway there, with a RoleBinding";
  if (unbound.length > 0)
    (bound.length > 0 ? warn : fail)(
      `objects are served ${inWords(unbound)}, where the gateway is not bound`,
      fix,
    );
  if (bound.length === 0)
    skip(
      'not tried in runtime namespaces, since none was found that is bound',
      'name them with --namespaces',
    );
  return bound;
}

function namespaceOf({ ref }: Sample['objects'][number]): string[] {
  try {
    return [runtimeNamespaceOf(ref)];
  } catch (error) {
    if (error instanceof Refusal) return [];
    throw error;
  }
}
